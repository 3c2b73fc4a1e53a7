"""An edit of a script or recipe is carried over, or named; and the record says what ran."""

import json
import re
import shutil

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import workshop
from tests.support import cli, shell
from workshop.jobs.edits import originals
from workshop.jobs.edits.merging import merge
from workshop.jobs.files import digest
from workshop.jobs.runs import orders

TRAIN = "02_pretrain/train"


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def optimizer(job):
    return yaml.safe_load(orders.prepare(job.spec).files["recipe.yaml"])["optimizer"]


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from(["", "x", "xy"])), min_size=1))
def test_edits_of_different_lines_are_both_kept(plan):
    def text(*sides):
        lines = [
            line
            for n, (side, new) in enumerate(plan)
            for line in (*([f"{c}{n}" for c in new] if side in sides else [f"old{n}"]), f"same{n}")
        ]
        return "\n".join(lines) + "\n"

    assert merge(text(), text(1), text(2), settle=None) == text(1, 2)


def test_an_edit_survives_a_new_input_new_parameters_and_a_new_workdir(lab, course):
    (text := course / "a.txt").write_text("one")
    job = lab.job(TRAIN, text=text)
    edit(first := job.recipe, "weight_decay: 0.1", "weight_decay: 0.25")
    text.write_text("two")
    assert job.recipe != first
    lab.workdir.rename(course / "renamed")
    moved = workshop.open(workdir=course / "renamed").job(TRAIN)
    for same in (moved, moved.replace(text=text), moved.replace(lr=0.5, steps=20)):
        assert optimizer(same)["weight_decay"] == 0.25
    assert optimizer(moved.replace(lr=0.5))["lr"] == 0.5
    assert "holds for this job too" in orders.prepare(moved.spec).review()[0]


@pytest.mark.parametrize("name", ["27_scaling_laws/sweep", "28_speedrun/entry"])
def test_an_edit_follows_a_job_to_another_text_that_it_gives_to_its_need(lab, course, name):
    for text in ("a.txt", "b.txt"):
        (course / text).write_text(text)
    job = lab.job(name, text="a.txt")
    job.recipe.write_text(job.recipe.read_text() + "# mine\n")
    other = lab.job(name, text="b.txt")
    assert "# mine" in orders.prepare(other.spec).files["recipe.yaml"]


def test_an_edit_that_is_undone_is_undone_everywhere(lab):
    job = lab.job(TRAIN)
    key = orders.prepare((variant := job.replace(seed=2)).spec).key
    edit(job.recipe, "weight_decay: 0.1", "weight_decay: 0.25")
    assert orders.prepare(variant.spec).key != key
    edit(job.recipe, "weight_decay: 0.25", "weight_decay: 0.1")
    assert orders.prepare(variant.spec).key == key


def test_a_variants_edit_reaches_its_own_variants_and_leaves_its_controls_alone(lab):
    a = lab.job(TRAIN, seed=2)
    b = a.replace(seed=3)
    edit(b.recipe, "weight_decay: 0.1", "weight_decay: 0.3")
    jobs = (b, b.replace(seed=4), lab.job(TRAIN, seed=3), a, a.replace(seed=5), lab.job(TRAIN))
    assert [optimizer(job)["weight_decay"] for job in jobs] == [0.3] * 3 + [0.1] * 3
    assert "holds only with seed=3" in orders.prepare(a.spec).review()[0]


def test_a_variants_own_edit_outranks_the_plain_jobs(lab):
    variant = (plain := lab.job(TRAIN)).replace(seed=2)
    edit(variant.recipe, "weight_decay: 0.1", "weight_decay: 0.3")
    edit(plain.recipe, "weight_decay: 0.1", "weight_decay: 0.2")
    edit(plain.recipe, "fused: true", "fused: false")
    found = [optimizer(job) for job in (variant, plain, variant)]
    assert [(item["weight_decay"], item["fused"]) for item in found] == [
        (0.3, False), (0.2, False), (0.3, False),
    ]  # fmt: skip


@pytest.mark.parametrize(("keep", "said"), [(1, "mine\n"), (2, "other\n")])
def test_a_conflict_stops_the_job_until_a_line_is_chosen(lab, keep, said):
    job = shell(lab, "echo original")
    edit(job.script, "original", "mine")
    other = job.replace(command="echo other")
    with pytest.raises(
        workshop.WorkshopError, match=r"(?s)conflicts.*echo mine.*echo other"
    ) as error:
        lab.run(other)
    assert f"{other.script}, line" in str(error.value)
    both = r"<<<<<<< .*\n(.*\n)=======\n(.*\n)>>>>>>> .*\n"
    other.script.write_text(re.sub(both, lambda lines: lines[keep], other.script.read_text()))
    cli("clean", "--yes").check_returncode()
    assert (lab.run(other).log(), lab.run(job).log()) == (said, "mine\n")


def test_a_conflict_in_a_needed_job_is_not_hidden_by_a_finished_run(lab):
    job = lab.job("90_test/user", make='mkdir "$out" # a')
    lab.run(job)
    edit(lab.job("90_test/maker").script, "mkdir", "mkdir -p")
    with pytest.raises(workshop.WorkshopError, match="conflicts"):
        lab.run(job)


def test_a_fix_counts_in_the_file_that_a_failure_names_and_in_the_runs_copy(lab):
    job = shell(lab, "echo first; false")
    with pytest.raises(workshop.JobFailed) as error:
        lab.run(job)
    assert f"edit: {job.script}" in str(error.value)
    copy = orders.prepare(job.spec).folder / "shell.sbatch"
    ran = copy.read_text()
    edit(copy, "; false", "; true")
    assert lab.run(job).log() == "first\n"
    assert copy.read_text() == ran


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("recipe", "max_steps: 200", "max_steps: 30", {"steps": 30}),
        ("recipe", "  lr: 0.002", "  lr: 1e-3 # mine", {"lr": 0.001}),
        ("recipe", "local_batch_size: 16", "local_batch_size: 8", {"micro_batch": 8}),
        ("recipe", "n_layer: 4", "n_layer: 2", {"layers": 2}),
        ("recipe", "max_norm: 1.0", "max_norm: 0.5", {}),
        ("script", "--mem=4G", "--mem=6G", {"memory_gib": 6}),
        ("script", "--time=00:10:00", "--time=2:00:00", {"minutes": 120}),
    ],
)
def test_parameters_say_what_an_edit_made_them(lab, file, old, new, changed):
    job = lab.job(TRAIN)
    edit(getattr(job, file), old, new)
    order = orders.prepare(job.spec)
    assert order.parameters == job.parameters | changed
    assert new.strip() in order.edits[-1]


def test_an_input_that_an_edit_names_is_hashed_and_recorded(lab, course):
    for name in ("a", "b"):
        (course.parent / name).write_text(name)
    job = lab.job("90_test/maker", file=course.parent / "a", make='cat "$file"; mkdir "$out"')
    edit(job.script, f"file={course.parent}/a", f"file={course.parent}/b")
    run = lab.run(job)
    assert (run.log(), run.parameters["file"]) == ("b", str(course.parent / "b"))
    assert json.loads((run.folder / "run.json").read_text())["parameters"] == run.parameters
    (course.parent / "b").write_text("changed")
    assert lab.run(job).log() == "changed"


def as_version_1(draft):
    """Such a draft has a hash of each file's original, and no copy."""
    for path in originals.editable(draft):
        path.with_name(f".{path.name}.hash").write_text(digest(path.read_text()))
    (draft / originals.ORIGINALS).unlink()


def test_an_edit_in_a_draft_of_version_1_is_carried_over_or_named(lab):
    lab.run(job := shell(lab, "echo ${word:-}"))
    as_version_1((script := job.script).parent)
    edit(script, "set -euo pipefail", "word=kept")
    assert lab.run(job.replace(minutes=3)).log() == "kept\n"

    as_version_1((script := lab.job("90_test/maker").script).parent)
    edit(script, "set -euo pipefail", "word=lost")
    for _ in range(2):
        with pytest.raises(workshop.WorkshopError, match="not carried over") as error:
            lab.run(lab.job("90_test/maker", minutes=3))
    assert str(script) in str(error.value)
    script.unlink()
    assert lab.run(lab.job("90_test/maker", minutes=3)).state == "COMPLETED"


def test_an_edit_of_a_variant_of_version_1_leaves_the_plain_job_alone(lab):
    lab.run(variant := shell(lab, "echo ${word:-plain}", minutes=3))
    as_version_1((script := variant.script).parent)
    edit(script, "set -euo pipefail", "word=kept")
    assert lab.run(shell(lab, "echo ${word:-plain}")).log() == "plain\n"


def test_an_edit_outlasts_the_same_edit_elsewhere(lab):
    variant = (plain := lab.job(TRAIN)).replace(seed=2)
    for job in (variant, plain):
        edit(job.recipe, "weight_decay: 0.1", "weight_decay: 0.3")
    assert optimizer(variant)["weight_decay"] == 0.3
    edit(plain.recipe, "weight_decay: 0.3", "weight_decay: 0.1")
    assert [optimizer(job)["weight_decay"] for job in (variant, plain, variant)] == [0.3, 0.1, 0.3]


def test_a_variant_in_what_it_reads_leaves_the_plain_job_alone(lab):
    variant = (plain := lab.job(TRAIN)).replace(vocab_size=4000)
    edit(variant.recipe, "weight_decay: 0.1", "weight_decay: 0.3")
    assert [optimizer(job)["weight_decay"] for job in (variant, plain)] == [0.3, 0.1]


def test_an_edit_of_a_variants_run_stays_the_variants_after_its_draft_was_cleaned(lab):
    variant = (plain := shell(lab, "echo ${word:-plain}")).replace(minutes=3)
    copy = lab.run(variant).folder / "shell.sbatch"
    shutil.rmtree(variant.script.parent)
    edit(copy, "set -euo pipefail", "word=mine")
    assert [lab.run(job).log() for job in (plain, variant)] == ["plain\n", "mine\n"]


@pytest.mark.parametrize("written", ["{}/b.csv", "$ELSEWHERE/b.csv"])
def test_a_path_that_is_edited_in_the_script_counts_by_its_contents(
    lab, course, monkeypatch, written
):
    monkeypatch.setenv("ELSEWHERE", str(course.parent))
    for path in (course / "a.csv", course.parent / "b.csv"):
        path.write_text("question,answer\n")
    job = lab.job("01_data/conversations", rows="a.csv")
    line = f"--rows={written.format(course.parent)} \\\\"
    job.script.write_text(re.sub("--rows=.*", line, job.script.read_text()))
    order = orders.prepare(job.spec)
    assert order.parameters["rows"] == str(course.parent / "b.csv")
    (course.parent / "b.csv").write_text("question,answer\na,b\n")
    assert orders.prepare(job.spec).key != order.key


def test_a_module_that_the_user_adds_goes_with_the_job_until_it_is_deleted(lab):
    job = lab.job("01_data/conversations")
    (mine := job.code.with_name("mine.py")).write_text("x = 1\n")
    jobs, name = (job.spec, job.replace(minutes=3).spec), "workshop/tasks/data/mine.py"
    assert [orders.prepare(spec).files.get(name) for spec in jobs] == ["x = 1\n"] * 2
    mine.unlink()
    assert [orders.prepare(spec).files.get(name) for spec in jobs] == [None] * 2
