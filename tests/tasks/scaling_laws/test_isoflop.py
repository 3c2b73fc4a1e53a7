"""A sweep's points spend their budgets, never repeat their text, and are each trained once."""

from pathlib import Path

import pytest
import yaml

import workshop
from workshop import scaling_laws
from workshop.jobs.rendering.render import RECIPE, render
from workshop.planning import recipes
from workshop.planning.configs import shape_in
from workshop.tasks.common.errors import TaskError
from workshop.tasks.data import shard_format
from workshop.tasks.scaling_laws import isoflop


def points_of(job, shards):
    files = render(job.spec, Path("/run"), None, dict.fromkeys(job.spec.needs, shards))
    return dict(recipes.variants(yaml.safe_load(files[RECIPE])))


def text_of(folder, tokens):
    writer = shard_format.Writer(folder / "train", 2, 10**8)
    writer.write([1] * tokens)
    writer.close()
    return folder


@pytest.mark.parametrize("size", ["tiny", "standard", "full"])
def test_each_point_spends_its_budget_on_the_model_that_the_notebook_counts(size, tmp_path):
    lab = workshop.open(size, site="h100-apptainer", workdir=tmp_path)
    sweep, larger = lab.job("27_scaling_laws/sweep"), lab.job("27_scaling_laws/larger")
    given = sweep.parameters
    points = [*points_of(sweep, tmp_path).values(), *points_of(larger, tmp_path).values()]
    assert len({point["seed"] for point in points}) == len(points) == 21
    for point in points:
        model = shape_in(point["model"]["config"])
        assert model == scaling_laws.shape(given, model.width)
        tokens = point["step_scheduler"]["max_steps"] * given["batch"] * given["context"]
        spent = tokens * model.flops_per_token(given["context"])
        assert spent == pytest.approx(point["budget"], rel=0.02)
        assert tokens < (given["max_tokens"] or 10**6)


def test_a_text_that_would_be_repeated_is_refused_and_one_just_long_enough_is_not(lab, tmp_path):
    points = points_of(lab.job("27_scaling_laws/sweep"), tmp_path)
    longest = max(point["step_scheduler"]["max_steps"] for point in points.values()) * 16 * 32
    text_of(tmp_path, longest + 1)
    isoflop.check_points(points)
    for shard in tmp_path.glob("train-*.bin"):
        shard.unlink()
    text_of(tmp_path, longest)
    with pytest.raises(TaskError, match=rf"width 12' needs {longest:,} tokens.*repeat its data"):
        isoflop.check_points(points)


def test_an_edit_that_changes_a_points_flops_is_refused(lab, tmp_path):
    points = points_of(lab.job("27_scaling_laws/sweep"), text_of(tmp_path, 10**6))
    points["8e+09 FLOPs, width 16"]["model"]["config"]["num_hidden_layers"] = 2
    with pytest.raises(TaskError, match=r"width 16' would spend .* not its budget"):
        isoflop.check_points(points)


@pytest.mark.parametrize("parts", [1, 2, 4])
def test_each_point_goes_to_one_task_and_the_tasks_have_equal_work(parts, lab, tmp_path):
    points = points_of(lab.job("27_scaling_laws/sweep"), tmp_path)
    hands = isoflop.deal(points, parts)
    assert sorted(name for hand in hands for name in hand) == sorted(points)
    steps = [sum(points[name]["step_scheduler"]["max_steps"] for name in hand) for hand in hands]
    assert max(steps) < 1.1 * min(steps)
    with pytest.raises(TaskError, match="21 tasks"):
        isoflop.deal(points, 21)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"budgets": [2e10, 1e10]}, "must each rise"),
        ({"budgets": [0, 1e10]}, "must be positive"),
        ({"budgets": [1e6]}, "pay for only 0 steps"),
        ({"widths": [8, 16]}, "as many widths as budgets"),
        ({"heads": 2}, "width 6 cannot be split"),
    ],
)
def test_bad_parameters_are_refused_before_the_queue(changes, said, lab, tmp_path):
    with pytest.raises(workshop.WorkshopError, match=said):
        points_of(lab.job("27_scaling_laws/sweep", **changes), tmp_path)
