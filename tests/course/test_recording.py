"""The command that takes lessons with no kernel, and writes their runs as references."""

import json
import re
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from filelock import FileLock

from tests.support import ROOT
from workshop.course import references
from workshop.course.recording import additions, cells, records, stand_ins
from workshop.course.recording.asked import Asked
from workshop.jobs.inputs.downloads import Download
from workshop.jobs.rendering.definition import job_names, load_definition
from workshop.jobs.rendering.parameters import resolve
from workshop.jobs.sites.context import Context
from workshop.planning.models import SHAPES

LESSON = """\
# %%
import workshop
from workshop import check

lab = workshop.open()
lab.run(lab.job("90_test/shell", gpus=2))
check.less(2, 1, "two is less than one")
check.less(2, 1, "the teacher is better than the student")
check.less(1, 2, "one is less than two")

# %%
absent = lab.run(lab.job("90_test/shell", nodes=2, ranks=2))

# %%
absent.result

# %%
near, far = lab.job("90_test/shell", gpus=2), lab.job("90_test/shell", nodes=2, ranks=2)
runs = lab.run(here=near, far=far)
check.equal(runs["here"].state, "COMPLETED", "the job that can run does")
runs["far"].result
"""
OPENING = "import workshop\nlab = workshop.open()\n"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB."
SLOW = """\
# %%
import workshop

lab = workshop.open()
lab.run(lab.job("90_test/shell", command="sleep 900"))
"""


def record(*words):
    command = [sys.executable, "-m", "workshop.course.recording", "--out=out", *words]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_lesson_is_taken_to_its_end_and_its_run_is_kept(course):
    cells.write_lesson(course / "notebooks/13_distillation.py", LESSON.split("# %%\n")[1:])
    for file in course.glob("sbatch/13_distillation/*.yaml"):
        file.unlink()
    done = record("13", "--offline")
    assert done.returncode == 1, done.stderr
    assert "ended: 2 passed, 1 failed, 1 not made, 4 left out" in done.stdout, done.stderr
    report = (course / "out/reports/13_distillation.txt").read_text()
    assert "a local site is one machine" in report and "two is less than one" in report
    text = (kept := course / "out/90-shell.json").read_text()
    assert references.Reference(kept).parameters["gpus"] == 2
    assert json.loads(text)["stand_ins"] == []
    assert str(course.parent) not in text and f'"{socket.gethostname()}"' not in text


def test_a_lesson_that_ran_out_of_memory_beside_another_is_taken_again_alone(course, tmp_path):
    once = f"test -e {tmp_path}/met || {{ touch {tmp_path}/met; echo {OOM!r}; false; }}"
    for name, command in {"31_crowded": once, "32_other": "true"}.items():
        run = f"lab.run(lab.job('90_test/shell', command={command!r}))"
        cells.write_lesson(course / f"notebooks/{name}.py", [f"{OPENING}{run}"])
    done = record("31", "32")
    assert (done.returncode, done.stdout.count("31_crowded ended")) == (0, 2), done.stdout
    assert "0 failed" in (course / "out/reports/31_crowded.txt").read_text()


def test_a_run_that_only_an_earlier_call_asked_for_is_not_written(course):
    """It may be of older code, of a capped card, or of stand-ins that this call does not know."""
    run = "lab.run(lab.job('90_test/shell', gpus=1))"
    cells.write_lesson(course / "notebooks/31_first.py", [f"{OPENING}{run}"])
    cells.write_lesson(course / "notebooks/32_second.py", [OPENING])
    assert "1 records" in record("31", "--offline").stdout
    (course / "out/90-shell.json").unlink()
    assert "0 records" in record("32").stdout
    assert "1 records" in record("31").stdout
    assert len(list(course.glob("work/recording/runs/90_test/shell-*/run.json"))) == 1


def test_a_record_is_written_though_the_run_that_it_needed_has_been_deleted(course):
    run = "lab.run(lab.job('90_test/user', gpus=1))"
    cells.write_lesson(course / "notebooks/31_first.py", [f"{OPENING}{run}"])
    assert "1 records" in record("31").stdout
    [needed] = course.glob("work/recording/runs/90_test/maker-*/run.json")
    shutil.rmtree(needed.parent)
    done = record("31")
    assert (done.returncode, "1 records" in done.stdout) == (0, True), done.stderr


def test_the_time_limit_ends_a_lesson_and_leaves_no_job(course):
    cells.write_lesson(course / "notebooks/30_slow.py", [SLOW])
    done = record("30", "--minutes=0.1")
    assert done.returncode == 1 and "30_slow DID NOT END" in done.stdout, done.stderr
    assert "0 records" in done.stdout
    for file in course.glob("work/recording/runs/*/*/.status.json"):
        assert (file.parent / ".cancel").exists()


def test_a_second_call_in_one_workdir_is_refused_before_it_changes_anything(course):
    cells.write_lesson(course / "notebooks/31_first.py", [OPENING])
    with FileLock(course / "work/recording/.recording.lock"):
        done = record("31")
    assert done.returncode == 1 and "another call is using work/recording" in done.stderr
    assert not (course / "work/recording/course").exists()
    assert record("31").returncode == 0


def test_with_stand_ins_no_job_at_standard_downloads_anything(course):
    found = stand_ins.substitute(course, "standard", course / "models", {})
    assert {item.published for item in found} >= stand_ins.PUBLISHED.keys()
    for name in stand_ins.PUBLISHED:
        stand_ins._folder(course / "models", name).mkdir(parents=True)
    context = Context.find("one-card")
    for job in job_names(course):
        sources = resolve(context, job).inputs.values()
        assert not [source.name for source in sources if isinstance(source, Download)], job


def test_the_small_vision_model_comes_with_its_settings_and_keeps_the_gpu(course):
    stand_ins.substitute(course, "standard", course / "models", {})
    tiny, found = map(load_definition(course, "15_vision/lora").usual, ("tiny", "standard"))
    assert (found["image_size"], found["lr"], found["gpus"]) == (0, tiny["lr"], 1)


def test_a_cap_makes_the_site_a_small_cards_and_reaches_every_script(course):
    (site := course / "h200.yaml").write_text(
        "scheduler: local\nsize: standard\nnode: {gpus: 4, one_card: true, gpu_type: h200}\n"
    )
    lesson = f"""{OPENING}\
climb = lab.job("06_profiling/climb")
workshop.check.equal(climb.parameters["model"], "qwen3-0.6b", "it is small")
workshop.check.equal("memory_fraction:0.2500" in climb.script.read_text(), True, "it is capped")
lab.run(lab.job("90_test/shell", gpus=1))
"""
    cells.write_lesson(course / "notebooks/31_capped.py", [lesson])
    done = record("31", f"--site={site}", "--cap-gib=35")
    assert "2 passed, 0 failed" in (course / "out/reports/31_capped-35gib.txt").read_text()
    assert (done.returncode, list(course.glob("out/*.json"))) == (0, [])
    assert "cannot be capped at 200" in record("31", f"--site={site}", "--cap-gib=200").stderr


def test_a_file_of_ones_own_takes_the_place_of_a_download_and_is_named(course):
    (play := course / "play.txt").write_text("To be.")
    found = stand_ins.substitute(course, "standard", course / "models", {"tinyshakespeare": play})
    assert "play.txt in place of tinyshakespeare" in {item.words for item in found}
    inputs = resolve(Context.find("one-card"), "01_data/tokenizer").inputs
    assert inputs["text"].argument == play


def test_a_record_names_only_the_stand_ins_that_its_run_read(course):
    found = stand_ins.substitute(course, "standard", course / "models", {})
    for name in stand_ins.PUBLISHED:
        stand_ins._folder(course / "models", name).mkdir(parents=True)

    def named(job, **given):
        parameters = resolve(Context.find("one-card"), job).parameters | given
        run = Asked(folder=course, job=job, parameters=parameters, needs=[])
        return " ".join(records._used(run, {}, course, found))

    assert "squad" in named("04_finetune/rows")
    assert "squad" not in named("04_finetune/rows", rows="mine.jsonl")
    assert "hellaswag" in named("07_evaluation/score")
    inherits = named("24_capstone/score")
    assert "mmlu" in inherits and "hellaswag" not in inherits
    assert "openai-community/gpt2" in named("28_speedrun/tune")  # It only hands that on.
    assert [item for item in found if item.words not in named(item.job)] == []


def test_the_jobs_that_no_lesson_runs_are_added_and_their_pairs_can_be_read(course, lab):
    names = "06_profiling", "29_preferences"
    for name in names:
        cells.write_lesson(course / f"notebooks/{name}.py", [OPENING])
    additions.add_all(course)
    jobs = []
    for name in (*names, "90_benchmark"):
        for code in cells.code_cells(course / f"notebooks/{name}.ipynb")[1:]:
            exec(code, {"lab": SimpleNamespace(job=lab.job, run=jobs.append)})
    point, own, *benchmark = (job.spec for job in jobs)
    assert (point.name, own.name) == ("06_profiling/point", "29_preferences/own")
    assert [job.name for job in benchmark] == job_names(course, "90_benchmark")
    split = lab.run(lab.job("29_preferences/pairs", preferences=own.parameters["preferences"]))
    assert split.result["train_pairs"] + split.result["held_out_pairs"] == 40 * 50
    assert split.result["remarks"] == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--offline", "--use=tinyshakespear=."], "no job downloads tinyshakespear at size"),
        (["--offline", "--use=tinyshakespeare=absent"], "with a path that exists"),
        (["--use=tinyshakespeare=."], "needs --offline"),
    ],
)
def test_a_stand_in_that_would_be_ignored_is_refused(course, words, cause):
    done = record("benchmark", *words)
    assert done.returncode and cause in done.stderr


@pytest.mark.parametrize(("lesson", "patterns"), stand_ins.QUALITY.items())
def test_each_claim_about_quality_is_in_its_lesson(lesson, patterns):
    text = (ROOT / f"notebooks/{lesson}.py").read_text()
    assert [pattern for pattern in patterns if not re.search(pattern, text)] == []


def test_a_random_model_has_the_shape_and_a_tokenizer_for_every_id(tmp_path):
    import transformers

    from workshop.tasks.setup import random_model

    random_model.write(folder := tmp_path / "model", (shape := SHAPES["qwen3-1m"]).config())
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert (model.num_parameters(), len(tokenizer)) == (shape.parameters, shape.vocab_size)
    assert tokenizer.decode(tokenizer.encode("One card, 4 ranks.")) == "One card, 4 ranks."
