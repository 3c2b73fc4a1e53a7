"""Real Automodel on a very small model, and the faults that it would let pass."""

import os
import re
import shutil
import subprocess
import sys

import psutil
import pytest
import yaml

import workshop
from tests.support import until
from workshop.tasks.data import shard_format

pytestmark = pytest.mark.xdist_group("training")
SMALL = {"layers": 1, "width": 32, "context": 32, "steps": 10, "held_out_windows": 8, "cpus": 1}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return workshop.open("tiny", site="local", workdir=tmp_path_factory.mktemp("t") / "it's a $dir")


@pytest.fixture(scope="module")
def job(lab):
    return lab.job("02_pretrain/train", vocab_size=300, **SMALL)


def test_the_export_is_the_trained_model_and_metrics_cover_every_step(lab, job):
    run = lab.run(job)
    assert run.result["export_loss"] == pytest.approx(run.result["held_out_loss"], abs=1e-4)
    assert run.result["held_out_loss"] < run.result["initial_loss"]
    assert run.metrics.dropna(subset="loss")["step"].tolist() == list(range(1, 11))
    assert {"tokenizer.json", "config.json"} <= {path.name for path in run.artifact.iterdir()}


def test_the_best_checkpoint_is_exported_and_not_the_last(lab, job):
    # Its rate rises for all ten steps, to one that wrecks the model.
    wild = job.replace(lr=1.0)
    wild.recipe.write_text(
        wild.recipe.read_text().replace("  min_lr:", "  lr_warmup_steps: 9\n  min_lr:")
    )
    run = lab.run(wild)
    held_out = run.metrics.dropna(subset="held_out_loss").set_index("step")["held_out_loss"]
    assert held_out.index.tolist() == list(range(11))
    assert run.result["best_step"] == held_out.idxmin() < 10
    assert run.result["export_loss"] == pytest.approx(held_out.min(), abs=1e-4)
    assert held_out[10] > held_out.min() + 0.1


def test_one_rank_honours_bf16_and_the_seed(lab, job):
    other = job.replace(seed=2)
    recipe = other.recipe.read_text()
    other.recipe.write_text(recipe.replace('param_dtype: "float32"', "param_dtype: bfloat16"))
    run, control = lab.run(other), lab.run(job)
    assert (run.result["compute_dtype"], control.result["compute_dtype"]) == ("bfloat16", "float32")
    assert abs(run.result["initial_loss"] - control.result["initial_loss"]) > 1e-3
    header = next(run.artifact.glob("*.safetensors")).read_bytes()[:4000]
    assert set(re.findall(rb'"dtype":\s*"(\w+)"', header)) == {b"F32"}


def test_run_again_after_sigterm_and_sigkill_it_goes_on_to_the_same_losses(lab, job):
    long = job.replace(steps=400, dropout=0.1, validations=1)

    def interrupt(after, how):
        run = lab.submit(stopped)
        until(lambda: "loss" in run.metrics and run.metrics["step"].max() > after, 300)
        [rank] = (
            process
            for process in psutil.process_iter(["cwd", "name"])
            if process.info["cwd"] == str(run.folder) and process.info["name"] == "rank0"
        )
        how(rank)
        until(lambda: run.refresh() or not run.active, 300)
        assert run.state == "FAILED"
        return (run.folder / "job.log").read_text()

    stopped = long.replace(save_minutes=0.01)
    log = interrupt(0, psutil.Process.terminate)
    first = int(re.findall(r"stopped at step (\d+) of 400, and was saved", log)[0])
    assert f"{first} are done" in interrupt(first + 120, psutil.Process.kill)
    run, control = lab.run(stopped), lab.run(long)
    log = (run.folder / "job.log").read_text()
    assert first < int(re.findall(r"(\d+) are done", log)[0]) < 400  # saved by the clock
    assert run.metrics["loss"].dropna().tolist() == control.metrics["loss"].dropna().tolist()


def test_windows_cover_each_shard_in_order_with_labels_one_place_on(tmp_path):
    from workshop.tasks.windows import Windows

    writer = shard_format.Writer(tmp_path / "train", 4, 10)
    writer.write(list(range(70_000, 70_026)))
    writer.close()
    rows = list(Windows(str(tmp_path), "train", 4))
    assert [row["input_ids"][0] - 70_000 for row in rows] == [0, 4, 10, 14, 20]
    assert all(row["labels"] == [token + 1 for token in row["input_ids"]] for row in rows)


def test_on_two_ranks_the_tuned_path_trains_exactly_as_stock_does(lab):
    track = lab.job("06_profiling/track", vocab_size=300, ranks=2, cpus=1, steps=8, context=16)
    losses = lab.run(track).metrics.pivot(index="step", columns="variant", values="loss")
    assert (losses["tuned"] - losses["stock"]).abs().max() < 1e-4
    assert (losses["control"] - losses["stock"]).abs().max() > 1e-2


def test_when_the_text_runs_out_any_micro_batch_gets_the_same_whole_steps(lab, tmp_path):
    from workshop.tasks.windows import Windows

    (text := tmp_path / "short.txt").write_text("".join(f"line {n}\n\n" for n in range(1500)))
    track = lab.job(
        "06_profiling/track", text=text, vocab_size=300, context=256, steps=8, stock_micro_batch=1
    )
    run = lab.run(track)
    shards = yaml.safe_load((run.folder / "recipe.yaml").read_text())["dataset"]["folder"]
    whole, left_over = divmod(len(Windows(run.folder / shards, "train", 256)), 8)
    assert whole < 8 and left_over
    by_step = run.metrics.pivot(index="step", columns="variant")
    assert by_step["tokens"]["stock"].tolist() == [8 * 256 * step for step in range(1, 9)]
    assert (by_step["loss"]["tuned"] - by_step["loss"]["stock"]).abs().max() < 1e-4


def test_fp8_that_converts_no_layer_is_an_error(lab):
    point = lab.job("06_profiling/point", model="qwen3-1m", dtype="fp8")
    point.recipe.write_text(point.recipe.read_text().replace("[lm_head]", "[lm_head, proj]"))
    with pytest.raises(workshop.JobFailed, match="no layer was converted"):
        lab.run(point)


def test_only_a_task_that_is_the_program_changes_the_collector(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import atexit, gc\nbefore = gc.get_threshold()\n"
        "atexit.register(lambda: print(gc.get_threshold() == before))\n"
    )

    def untouched(*words):
        env = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.check_output([sys.executable, *words], env=env, text=True).split()[-1]

    assert untouched("-c", "import workshop.tasks.common.harness") == "True"
    assert untouched("-m", "workshop.tasks.common.harness") == "False"


def test_checkpointing_in_one_variant_leaves_attentions_kernel_to_the_next(lab, tmp_path):
    job = lab.job("06_profiling/point", activation_checkpointing=True, batch=8, model="qwen3-1m")
    program = (
        "import runpy, torch;"
        "runpy.run_module('workshop.tasks.speed.measure', run_name='__main__');"
        "print(torch.backends.cuda.cudnn_sdp_enabled())"
    )
    log = subprocess.check_output(
        [sys.executable, "-c", program, f"--recipe={job.recipe}", "--device=cpu"],
        cwd=tmp_path,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert "Set global SDPA backends" in log
    assert "True" in log.splitlines()


def test_fine_tuning_never_offers_cudnn_a_new_length(lab, job, tmp_path):
    """Automodel chooses the kernels inside each forward pass, whatever was switched off before."""
    (rows := tmp_path / "rows.csv").write_text(
        "question,answer\n" + "".join(f"{n}?,{n * n}\n" for n in range(90))
    )
    small = {"steps": 2, "scored": 2, "lora_rank": 0}
    model = shutil.copytree(lab.run(job).artifact, tmp_path / "model")
    plain = workshop.open("tiny", site="local", workdir=tmp_path)  # Automodel would expand a `$`.
    sft = plain.job("04_finetune/lora", model=model, rows=rows, **small)
    plain.run(plain.job("04_finetune/rows", rows=rows))
    program = """
import runpy, torch
attention = torch.nn.functional.scaled_dot_product_attention
def noting(*given, **options):
    print("cuDNN:", torch.backends.cuda.cudnn_sdp_enabled())
    return attention(*given, **options)
torch.nn.functional.scaled_dot_product_attention = noting
runpy.run_module("workshop.tasks.train.train", run_name="__main__")
"""
    words = [sys.executable, "-c", program, f"--out={tmp_path / 'out'}"]
    log = subprocess.check_output(words, cwd=sft.recipe.parent, text=True)
    assert set(re.findall(r"cuDNN: (\w+)", log)) == {"False"}
