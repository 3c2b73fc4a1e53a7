"""Finding the slow device, the bad node and the bad link among their peers."""

import os
from itertools import combinations

import pytest
import torch
import torch.distributed as dist
from hypothesis import given
from hypothesis import strategies as st

import workshop
from tests.cluster.test_captures import TEXTS
from tests.support import ROOT
from workshop import health, plots
from workshop.cluster.judge import collectives, pairs, stragglers
from workshop.course.references import Reference
from workshop.planning.collectives import OPERATIONS
from workshop.tasks.nodes import collective_timing

LIMITS = health.gpu_limits()


def fleet(**fault):
    usual = {"matmul_tflops": 700, "training_tflops": 450, "peak_tflops": 1000}
    devices = [{"node": node, "device": f"GPU {n}"} | usual for node in "abc" for n in range(2)]
    devices[3] |= fault
    return {"devices": devices}


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ({"training_tflops": 430}, "PASS"), ({"matmul_tflops": 9000}, "PASS"),
        ({"training_tflops": 425}, "FAIL"), ({"matmul_tflops": 660}, "FAIL"),
        ({"matmul_tflops": float("nan")}, "FAIL"), ({"training_tflops": None}, "FAIL"),
    ],
)  # fmt: skip
def test_a_node_is_as_good_as_its_worst_gpu(fault, status):
    found = stragglers.judge(fleet(**fault), list("abcd"), LIMITS)
    assert [check.status for check in found] == ["PASS", status, "PASS", "FAIL"]


@pytest.mark.parametrize(("rates", "even"), [([10, 9.1, 30], True), ([10, 8.9], False)])
def test_a_drill_among_uneven_rates_says_that_it_was_disturbed(rates, even, capsys):
    assert health.are_even([5, 5], rates, within=0.1) is even
    assert ("disturbed" in capsys.readouterr().out) is not even


@pytest.mark.parametrize(
    ("tflops", "device", "doubted"), [(9, "cpu", True), (9, "cuda", False), (450, "cpu", False)]
)
def test_only_a_failure_on_a_cpu_is_put_down_to_other_work(tflops, device, doubted):
    found = health.outliers(fleet(training_tflops=tflops)["devices"], LIMITS)
    assert ("disturbed" in plots.checks(iter(found), device=device).text) is doubted


def test_the_storage_for_checkpoints_is_there_to_measure_in_a_new_workdir(lab):
    job = lab.job("21_storage/measure")
    job.script.write_text(job.script.read_text().replace("set -euo pipefail", "exit 1"))
    lab.run(job, expect="unknown")
    assert (lab.workdir / "checkpoints").is_dir()


def test_two_devices_have_no_median():
    [check] = health.outliers(fleet()["devices"][:2], LIMITS)
    assert check.status == "NOT MEASURED"


@given(st.integers(2, 70))
def test_every_pair_meets_once_in_the_fewest_rounds(n):
    schedule = health.rounds(n)
    assert len(schedule) == n - 1 + n % 2
    assert sorted(pair for own in schedule for pair in own) == list(combinations(range(n), 2))
    assert all(len({m for pair in own for m in pair}) == 2 * len(own) for own in schedule)


def rows(members, is_bad, **bad):
    usual = {"bus_gb_per_s": 100, "wrong": 0}
    return [
        {"first": a, "second": b} | usual | (bad if is_bad({a, b}) else {})
        for a, b in combinations(members, 2)
    ]


@given(st.integers(3, 12), st.randoms(), st.sampled_from([{"bus_gb_per_s": 85}, {"wrong": 1}]))
def test_a_bad_node_is_told_from_a_bad_link(n, random, bad):
    members = [f"n{i}" for i in range(n)]
    link = random.choice(list(combinations(members, 2)))

    def blamed(is_bad):
        found = pairs.blame(members, rows(members, is_bad, **bad), 0.1)
        return found.members, found.links

    assert blamed(lambda pair: False) == ([], [])
    assert blamed(lambda pair: link[0] in pair) == ([link[0]], [])
    assert blamed(lambda pair: pair == set(link)) == ([], [link])


@pytest.mark.parametrize(("members", "measured"), [("ab", 1), ("abcd", 0)])
def test_one_pair_or_none_clears_no_node(members, measured):
    result = {"ranks": len(members), "pairs": rows(members, lambda pair: False)[:measured]}
    found = collectives.judge(result, list(members), LIMITS)
    assert "PASS" not in {check.status for check in found}


@pytest.mark.parametrize("operation", OPERATIONS[:-1])
def test_a_collective_that_moves_nothing_is_caught(operation, monkeypatch):
    """As one of two ranks, whose library returns at once."""
    monkeypatch.setattr(dist, "get_world_size", lambda group: 2)
    monkeypatch.setattr(dist, "get_rank", lambda group: 1)
    monkeypatch.setattr(dist, "get_global_rank", lambda group, rank: rank)
    for name in ("all_reduce", "broadcast"):
        monkeypatch.setattr(dist, name, lambda *_, **__: None)
    for name in ("all_gather", "reduce_scatter", "all_to_all"):
        monkeypatch.setattr(dist, f"{name}_single", lambda *_, **__: None)
    _, count_wrong = collective_timing._prepare(operation, 512, None, torch.device("cpu"))
    # A rank keeps half in a reduce-scatter, and three of the values to be added are zeros.
    assert count_wrong() == {"reduce_scatter": 256, "all_reduce": 509}.get(operation, 512)


@pytest.mark.parametrize(("seconds", "calls"), [(2**-10, 50), (2**-4, 4), (2.0, 1)])
def test_a_slow_link_gets_fewer_calls_and_its_true_rate(monkeypatch, seconds, calls):
    made = []
    monkeypatch.setattr(dist, "get_world_size", lambda group: 2)
    monkeypatch.setattr(dist, "all_reduce", lambda *_, **__: None)
    monkeypatch.setattr(collective_timing, "_prepare", lambda *_: (lambda: made.append(1), int))
    monkeypatch.setattr(collective_timing.devices, "clock", lambda device: seconds * len(made))
    how = {"timings": 3, "judged": True, "slow": False}
    found = collective_timing.measure("all_reduce", 0.25, None, torch.device("cpu"), **how)
    assert (len(made), found["seconds"]) == (1 + 3 * calls, seconds)


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [("", "", "PASS"), ("3.00      0", "3.00      5", "FAIL"), ("      0", "    N/A", "FAIL")],
)
def test_the_job_for_nccl_tests_judges_what_they_print(course, monkeypatch, old, new, verdict):
    (programs := course / "bin").mkdir()
    (course / "printed").write_text(TEXTS["nccl"].replace(old, new))
    for name in ("all_reduce", "all_gather", "reduce_scatter", "alltoall", "broadcast", "sendrecv"):
        (programs / f"{name}_perf").write_text('#!/bin/sh\ncat "$(dirname "$0")/../printed"\n')
        (programs / f"{name}_perf").chmod(0o755)
    site = "scheduler: local\nnode: {gpus: 2}\nhealth: {min_all_reduce_gb_per_s: 2.5}\n"
    (course / "site.yaml").write_text(site)
    lab = workshop.open("standard")
    job = lab.job("20_collectives/nccl_tests", cpus=1)
    assert not lab.supports(job)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    run = lab.run(job)
    assert health.verdict(lab.judge(run)) == verdict
    assert len(workshop.plots.bandwidth(run).figure.axes[0].lines) == 6


def test_the_recorded_drill_slows_a_gpus_training_plainly_but_briefly():
    result = Reference(ROOT / "book/reference/19-measure.json").result
    [usual], [slowed] = result["devices"], result["drill"]
    assert 5 < usual["training_tflops"] / slowed["training_tflops"] < 30
    assert slowed["matmul_tflops"] == pytest.approx(usual["matmul_tflops"], rel=0.05)
