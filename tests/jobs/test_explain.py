import json
import random
import re
import tracemalloc

import pytest

from tests.regex_examples import example
from tests.support import cli
from workshop.jobs.failures import log_errors
from workshop.jobs.failures.causes import CAUSES
from workshop.jobs.failures.explain import explain, explain_logs, with_state
from workshop.jobs.failures.logs import BLOCK, log_tail, read_log, stream_log

OWN_WORDS = {
    "hang": "TaskError: the job hangs: rank 3 never arrived at all_reduce #9. Rank 3 is at a.py:1",
    "not_finite": "TaskError: the grad_norm is inf at step 7, so nothing of this step was saved.",
    "cuda_oom": "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate",
    "host_oom": "slurmstepd: error: Job 4 exceeded memory limit (9 > 8), being killed",
    "time_limit": "[2031-01-01T00:00:00] error: *** STEP 1.0 ON a CANCELLED DUE TO TIME LIMIT ***",
    "nccl_timeout": "[rank9]:[E0101] ProcessGroupNCCL's watchdog got stuck for 480 seconds",
    "address_in_use": "OSError: [Errno 98] error while attempting to bind on address",
    "hf_gated": "DatasetNotFoundError: Dataset 'a/b' is a gated dataset on the Hub.",
    "hf_offline": "ConnectionError: Couldn't reach 'a/b' on the Hub (ConnectTimeout)",
    "disk_quota": "SafetensorError: I/O error: No space left on device (os error 28)",
    "gpu_busy": "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable",
    "shared_memory": "RuntimeError: unable to write to file </torch_1_2>: No space left on device",
    "locked_memory": "a:1:2 [0] NCCL WARN Call to ibv_create_cq failed: Cannot allocate memory",
    "preempted": "slurmstepd: error: *** JOB 7 ON a CANCELLED AT 10:00 DUE TO PREEMPTION ***",
    "node_failure": "srun: error: Node failure on gpu07",
    "gpu_fault": "  what():  CUDA error: uncorrectable NVLink error detected during the execution",
    "duplicate_gpu": "Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 1000",
    "fabric_error": "a:1:2 [0] NCCL WARN NET/IB : Got completion with error 12, vendor err 129",
    "rendezvous_timeout": "torch.distributed.elastic.rendezvous.api.RendezvousTimeoutError",
    "hf_rate_limit": "HTTPError: 429 Client Error: Too Many Requests for url: https://hf.co/a/b",
    "hf_server_error": "HTTPError: 504 Server Error: Time-out for url: https://huggingface.co/a",
    "save_failed": "RuntimeError: [enforce fail at inline_container.cc:6] . unexpected pos 8 vs 4",
    "sbatch_invalid_account": "salloc: error: Job submit/allocate failed: Invalid account",
    "sbatch_qos_limit": "sbatch: error: QOSMaxGRESPerUser",
    "sbatch_node_config": "sbatch: error: Invalid generic resource (gres) specification",
    "inherited_slurm_env": "srun: error: CPU binding outside of job step allocation",
    "nothing_to_train": "[rank0]: ValueError: optimizer received no trainable parameters",
    "env_not_exported": "slurmstepd: error: execve(): torchrun: No such file or directory",
}
AFTERMATH = "\nChildFailedError: \nsrun: error: a: task 0: Exited with exit code 1\n"


@pytest.mark.parametrize("cause", [cause.label for cause in CAUSES])
def test_each_kind_of_failure_is_found_among_noise(cause):
    noise = "UserWarning: this may lead to CUDA out of memory\nstep 1\r\x1b[32mstep 2\n"
    found = explain(noise + OWN_WORDS[cause] + AFTERMATH)
    assert (found.cause, found.line) == (cause, 3)
    assert OWN_WORDS[cause] in found.excerpt


def test_a_crash_comes_before_the_timeouts_that_it_causes():
    log = "\n".join(["[rank1]: KeyError: 'a'", OWN_WORDS["nccl_timeout"], OWN_WORDS["time_limit"]])
    assert (explain(log).cause, explain(log).meaning) == ("unknown", "[rank1]: KeyError: 'a'")


@pytest.mark.parametrize("log", ["", "all is well\n", "oom_kill 0\n"])
def test_a_healthy_log_has_no_cause(log):
    assert explain(log).cause == "unknown"


def test_a_token_is_not_repeated():
    assert "hf_aaaa" not in str(explain(f"GatedRepoError: token hf_{'a' * 30}"))


def test_the_command_reads_any_bytes_and_refuses_a_missing_file(tmp_path):
    (log := tmp_path / "a log").write_bytes(b"\xff\x00\r\n" + OWN_WORDS["host_oom"].encode())
    assert json.loads(cli("explain", log, "--json").stdout)["cause"] == "host_oom"
    assert cli("explain", tmp_path / "none").returncode == 2


def test_real_logs(samples):
    for text, expected in samples("logs"):
        assert explain(text).cause == expected["cause"]
        assert explain(text.replace("\n", "\r\n")).cause == expected["cause"]


def test_a_rank_that_was_killed_is_named_and_not_torchruns_summary():
    log = "x.ChildFailedError:\n  rank : 1\n  traceback : Signal 9 (SIGKILL) received by PID 4\n"
    found = explain(log)
    assert (found.cause, found.line) == ("unknown", 3)
    assert "memory" in found.fix


def test_no_sign_is_lost_to_the_search_for_cues():
    chance = random.Random(0)
    for cue, signs in log_errors._SIGNS.items():
        assert len(cue) > 3
        for pattern, _ in signs:
            texts = [t for _ in range(30) if pattern.search(t := example(pattern.pattern, chance))]
            assert texts, pattern
            assert all(cue in text for text in texts), pattern


FRAME = 'Traceback (most recent call last):\n  File "/a/b.py", line 3, in f\n    g(x)\n    ^^^^\n'
STEPS = "step 1 | loss 3.1\nstep 2 | loss 3.0\n"
CHAIN = "\n\nThe above exception was the direct cause of the following exception:\n\n"
OFFLINE = "OSError: We couldn't connect to 'https://huggingface.co' to load the files"
NCCL = "[rank0]: torch.distributed.DistBackendError: NCCL error in: a.cpp:9, NCCL version 2.27\n"
PYXIS = "slurmstepd: error: pyxis:"
OOM = "torch.OutOfMemoryError: CUDA out of memory."
VLLM = "(EngineCore_DP0 pid=8) ERROR 02-03 09:10:11 [core.py:718] "
RAY = "\x1b[36m(RayTrainWorker pid=7, ip=192.0.2.1)\x1b[0m "
W = OWN_WORDS
# The cause, and a log in which `@` marks the line to show.
LOGS = [
    ("shared_memory", "@ERROR: Unexpected bus error in worker: insufficient shared memory (shm)."),
    (
        "shared_memory",
        "@a:1:2 [0] NCCL WARN Call to posix_fallocate failed : No space left on device\n" + NCCL,
    ),
    (
        "shared_memory",
        '  File "/lib/synchronize.py", line 57, in __init__\n    sl = _multiprocessing.SemLock(\n'
        "@OSError: [Errno 28] No space left on device",
    ),
    ("disk_quota", f"{FRAME}@OSError: [Errno 28] No space left on device"),
    ("locked_memory", f"{NCCL}Last error:\n@Call to ibv_reg_mr failed: Cannot allocate memory"),
    ("host_oom", f"{FRAME}@OSError: [Errno 12] Cannot allocate memory"),
    ("hf_rate_limit", f"@{W['hf_rate_limit']}{CHAIN}{OFFLINE}"),
    ("hf_rate_limit", f"@HTTP Error 429 thrown while requesting HEAD\nRetrying in 1s\n{OFFLINE}"),
    ("hf_server_error", f"@{W['hf_server_error']}{CHAIN}{OFFLINE}"),
    ("unknown", "@openai.RateLimitError: 429 Too Many Requests"),
    ("preempted", f"@ 4%|#  | 4/99 [00:01<00:09, 2.1it/s]{W['preempted']}\nSignalException: 15"),
    ("disk_quota", f"{W['save_failed']}{CHAIN}@OSError: [Errno 122] Disk quota exceeded"),
    ("fabric_error", f"@{W['fabric_error']}\n{W['nccl_timeout']}\n{W['time_limit']}"),
    ("gpu_fault", f"{W['nccl_timeout']}\n@RuntimeError: uncorrectable ECC error encountered"),
    ("host_oom", f"{W['nccl_timeout']}\nEOFError\n@{W['host_oom']}"),
    ("rendezvous_timeout", "@x.DistStoreError: Timed out after 901 seconds waiting for clients."),
    ("unknown", f"@[rank1]: KeyError: 'a'\n{W['fabric_error']}\n{W['rendezvous_timeout']}"),
    # What the job survived.
    ("unknown", f"efa:cq():92<warn> no extended CQ: Cannot allocate memory\n{FRAME}@KeyError: 1"),
    ("unknown", f"bind: Address already in use\n{FRAME}@KeyError: 1"),
    ("unknown", f"{FRAME}{OOM}\n{STEPS}{FRAME}@KeyError: 1"),
    ("unknown", f"Exception ignored in: <f>\n{FRAME}{W['disk_quota']}\n{FRAME}@KeyError: 1"),
    ("unknown", f"{W['preempted']}\n{STEPS}@KeyError: 1"),
    ("unknown", "slurmstepd: error: *** JOB 1 CANCELLED DUE TO JOB REQUEUE ***\n@KeyError: 1"),
    ("unknown", f"CUDA out of memory, skipping a batch\n{STEPS}@a.sh: line 3: 7 Killed python"),
    ("time_limit", f"{FRAME}ValueError: a bad row\n{STEPS}@{W['time_limit']}"),
    ("cuda_oom", f'ValueError: too long\n:1 "POST /" 200 OK\n:2 "POST /" 200 OK\n@{OOM}'),
    ("time_limit", f"bind: Address already in use\nworking\n@{W['time_limit']}"),
    ("unknown", "OSError: a bad row\n\r 1/9 [2.1it/s]\r 2/9 [2.2it/s]\n@KeyError: 1"),
    ("locked_memory", f"@{W['locked_memory']}\n{W['time_limit']}"),
    ("cuda_oom", f"@CUDA out of memory\n{W['nccl_timeout']}\n{W['time_limit']}"),
    # What it only seems to have survived, as its output was buffered or another rank's.
    ("cuda_oom", f"@{OOM}\n{STEPS}{AFTERMATH}"),
    ("unknown", f"@KeyError: 1\n{STEPS}{AFTERMATH}{W['nccl_timeout']}"),
    ("unknown", f"@KeyError: 1\n0: step 2 loss 3.1\n1: step 2 loss 3.2\n{W['nccl_timeout']}"),
    ("unknown", f"@KeyError: 1\n{STEPS}E0101 api.py:1] failed (exitcode: -6)\n{W['time_limit']}"),
    # Prefixes, and exceptions of any name.
    ("unknown", f"{VLLM}Core failed.\n@{VLLM}KeyError: 1\nRuntimeError: See root cause above."),
    ("unknown", f"ray.exceptions.RayTaskError(KeyError): ray::f()\n@{RAY}KeyError: 1"),
    ("unknown", "@ 3: [rank3]: 2031-01-01 10:00:00,123 - ERROR - KeyError: 1\nOSError: later"),
    ("unknown", "@[1,2]<stderr>: KeyError: 1"),
    ("unknown", "@ 4%|#  | 4/99 [00:01<00:09, 2.1it/s][rank1]: KeyError: 1"),
    ("unknown", "@ValueError: the level must be INFO or DEBUG"),
    ("unknown", f"{FRAME}@StopIteration{AFTERMATH}"),
    ("unknown", f"{FRAME}@subprocess.TimeoutExpired: Command 'x' timed out{AFTERMATH}"),
    ("unknown", "".join(RAY + line for line in FRAME.splitlines(True)) + f"@{RAY}_queue.Empty"),
    ("unknown", f"{FRAME}KeyError: 1{CHAIN}{FRAME}@ValueError: 2\n{FRAME}OSError: another rank"),
    (
        "unknown",
        f'{VLLM}  File "a.py", line 1\n{VLLM}    log("CUDA out of memory")\n@{VLLM}OSError',
    ),
    ("unknown", f'{FRAME}@StopIteration\n  File "other_rank.py", line 1\n{FRAME}KeyError: 1'),
    ("unknown", f'  File "a", line 1\n    f("out of memory: kill")\n{FRAME}{FRAME}@StopIteration'),
    # Wrappers.
    ("duplicate_gpu", f"{NCCL}[rank0]: Last error:\n@[rank0]: {W['duplicate_gpu']}"),
    ("unknown", f"{NCCL}[rank0]: Last error:\n@[rank0]: Bootstrap : no socket interface found"),
    ("unknown", "KeyError: Caught KeyError in DataLoader worker process 0.\n@KeyError: 'text'"),
    (
        "unknown",
        f"{PYXIS} child 3 failed with error code: 1\n{PYXIS} printing enroot log file:\n"
        f"{PYXIS}     [INFO] Querying registry\n@{PYXIS}     [ERROR] URL x returned code: 401\n"
        f"{PYXIS}     [ERROR] hook exited\n{PYXIS} couldn't start container",
    ),
]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(("cause", "log"), LOGS, ids=range(len(LOGS)))
def test_the_line_that_ended_the_job_is_shown(cause, log, ending):
    found = explain(log.replace("@", "").replace("\n", ending))
    assert (found.cause, found.line) == (cause, log.partition("@")[0].count("\n") + 1)


@pytest.mark.parametrize(
    ("cause", "advice"),
    [
        ("shared_memory", "/dev/shm"),
        ("locked_memory", "ulimit -l"),
        ("preempted", "checkpoint"),
        ("gpu_fault", "--exclude"),
        ("fabric_error", "ibstat"),
        ("save_failed", "quota"),
        ("rendezvous_timeout", "firewall"),
    ],
)
def test_the_advice_fits_the_cause(cause, advice):
    assert advice in explain(OWN_WORDS[cause]).fix


def test_our_own_advice_is_found_behind_a_ranks_prefix():
    assert explain("[rank0]: TaskError: no rows.\n[rank0]: Fix: add some.").fix == "add some."


def out_of_memory(tried, free, rest):
    return (
        f"{OOM} Tried to allocate {tried}. GPU 0 has a total capacity of 80.00 GiB of which "
        f"{free} is free. {rest}"
    )


OWN = "Including non-PyTorch memory, this process has {} GiB memory in use."
LISTED = "Process 12 has {} GiB memory in use. "
PYTORCH = "{} GiB is allocated by PyTorch, and 512.00 MiB is reserved by PyTorch but unallocated."


@pytest.mark.parametrize(
    ("log", "held"),
    [
        (out_of_memory("2.00 GiB", "1.00 GiB", OWN.format(9)), "70.0 of its 80.0 GiB"),
        (out_of_memory("20.00 MiB", "0 bytes", LISTED.format(50) + OWN.format(30)), "50.0 of"),
        (out_of_memory("2.00 GiB", "1.00 GiB", OWN.format(78.4)), None),
        (out_of_memory("128.00 GiB", "1.00 GiB", OWN.format(9)), None),  # it would never fit
        (out_of_memory("2.00 GiB", "40.00 GiB", OWN.format(9)), None),  # it met its own cap
        # In a container, the process is listed like any other.
        (out_of_memory("2.00 GiB", "1.00 GiB", LISTED.format(78.5) + PYTORCH.format(70)), None),
        (
            out_of_memory(
                "2.00 GiB", "1.00 GiB", LISTED.format(69) + LISTED.format(10) + PYTORCH.format(8)
            ),
            "69.0 of",
        ),
        (
            f"{OOM} Tried to allocate 20.00 MiB (GPU 0; 11.00 GiB total capacity; 2.40 GiB already "
            "allocated; 0 bytes free; 3.00 GiB reserved in total by PyTorch)",
            "8.0 of",
        ),
        (FRAME.replace("g(x)", "_cuda_setDevice(0)") + "OSError: CUDA: out of memory", "nearly"),
        (OOM, None),
    ],
)
def test_a_card_that_another_process_holds_is_told_from_a_batch_that_is_too_large(log, held):
    found = explain(log)
    assert (found.cause, found.too_large) == ("cuda_oom", not held)
    assert ("micro-batch" in found.fix, "nvidia-smi" in found.fix) == (not held, bool(held))
    assert f"another process held {held}" in found.meaning or not held


@pytest.mark.parametrize(
    "filler", ["\u0130 step 7 " * 30 + "\n", "\r 4%|" + "\u2588" * 80, "word ", "x"], ids=len
)
def test_a_long_logs_middle_is_read_in_bounded_memory(tmp_path, filler):
    half = filler * (5_000_000 // len(filler))
    (log := tmp_path / "log").write_text(f"{half} slurmstepd: error: 1 oom_kill event {half}")
    tracemalloc.start()
    found = explain_logs(log)
    shown = sum(block.count("oom_kill") for block in stream_log(log))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.cause, found.line, shown) == ("host_oom", half.count("\n") + 1, 1)
    assert any("oom_kill" in line for line in found.excerpt)
    assert peak < 8_000_000


@pytest.mark.parametrize("shift", range(-120, 20, 7))
def test_an_error_is_the_same_wherever_a_block_ends(tmp_path, shift):
    text = "ok\n" * ((BLOCK + shift) // 3) + FRAME + "StopIteration\nafter\n"
    (log := tmp_path / "log").write_text(text)
    for found in (explain(text), explain_logs(log)):
        assert found.line == text.count("\n") - 1
        assert found.excerpt == text.splitlines()[-5:]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_log_is_read_whole_in_any_encoding_that_names_itself(tmp_path, encoding):
    text = "caf\u00e9 \u2588\n" * BLOCK + OOM
    (log := tmp_path / "log").write_text(text, encoding=encoding)
    assert read_log(log) == text
    assert explain_logs(log).line == BLOCK + 1


@pytest.mark.parametrize("secret", ["hf_" + "q" * 30, "Bearer " + "q" * 30])
def test_a_token_is_hidden_wherever_a_log_is_cut(tmp_path, secret):
    for cut in range(1, len(secret), 4):
        (log := tmp_path / "log").write_text(
            f"{' ' * (2 * BLOCK - cut)}{secret}{' ' * (BLOCK - len(secret) + cut)}"
        )
        assert not re.search("q", "".join(stream_log(log)) + log_tail(log))


def test_of_several_logs_the_one_with_the_cause_is_named(tmp_path):
    texts = [STEPS, STEPS + OWN_WORDS["time_limit"], "ok\nKeyError: 1", "KeyError: 2"]
    for task, text in enumerate(texts):
        (tmp_path / f"{task}.out").write_text(text)
    found = explain_logs(*sorted(tmp_path.iterdir()))
    assert (found.file, found.line) == ("2.out", 2)
    assert "The log 2.out, near line 2" in str(found)
    assert explain_logs().line is None


@pytest.mark.parametrize(
    ("log", "state", "cause"),
    [
        (STEPS, "TIMEOUT", "time_limit"),
        (STEPS, "OUT_OF_MEMORY", "host_oom"),
        (STEPS, "PREEMPTED", "preempted"),
        (AFTERMATH, "NODE_FAIL", "node_failure"),
        (STEPS, "FAILED", "unknown"),
        (OOM, "TIMEOUT", "cuda_oom"),
    ],
)
def test_slurms_state_names_the_cause_where_the_log_does_not(log, state, cause):
    found = with_state(explain(log), state)
    assert (found.cause, found.excerpt) == (cause, explain(log).excerpt)
