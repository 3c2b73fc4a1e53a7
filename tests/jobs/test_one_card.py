"""Ranks and jobs that share one GPU, as far as a CPU can show it."""

import json
import os
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import workshop
from workshop import check
from workshop.cluster.judge.limits import limits_for
from workshop.jobs.backends import supervisor
from workshop.jobs.rendering.definition import job_names
from workshop.jobs.rendering.parameters import resolve
from workshop.jobs.rendering.preflight import card_of
from workshop.jobs.runs.orders import prepare
from workshop.jobs.sites.context import Context
from workshop.jobs.sites.site import Node, Site
from workshop.results.sharing import SHARED_GPU, shared_label


def test_four_ranks_get_the_one_card_and_are_told_so(course, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5")
    lab = workshop.open(site="one-card")
    command = f'echo "card=$CUDA_VISIBLE_DEVICES shared=${{{SHARED_GPU}:-no}}"'
    for gpus, said in ((4, "card=5 shared=1"), (0, "card= shared=no")):
        assert said in lab.run(lab.job("90_test/shell", gpus=gpus, command=command)).log()


@pytest.mark.parametrize(
    ("gpus", "alone", "slots", "shared"),
    [(1, False, 1, True), (4, False, 1, True), (1, True, 3, False), (4, True, 3, True)],
)
def test_a_timed_job_takes_the_whole_card(tmp_path, gpus, alone, slots, shared):
    (tmp_path / "a.sbatch").write_text(
        f"#!/bin/bash\n#SBATCH --gres=gpu:{gpus}\n#SBATCH --time=1\n"
    )
    orders = {"script": "a.sbatch", "after": [], "slots": str(tmp_path), "gpus": ["0"] * 4}
    orders |= {"timed": alone, "alone": alone, "card_slots": 3}
    (tmp_path / supervisor.ORDERS).write_text(json.dumps(orders))
    held = (keeper := supervisor.Supervisor(tmp_path)).take_slots()
    for lock in held.values():
        os.close(lock)
    assert (sum(name.startswith("gpu-0") for name in held), keeper.shared) == (slots, shared)


@pytest.mark.parametrize(("gpus", "alone"), [(1, False), (2, True)])
def test_a_job_of_several_ranks_has_the_card_to_itself(course, gpus, alone):
    lab = workshop.open(site="one-card")
    run = lab.run(lab.job("90_test/shell", gpus=gpus))
    assert json.loads((run.folder / supervisor.ORDERS).read_text())["alone"] is alone


def test_a_machine_with_one_gpu_is_told_of_one_card():
    job = resolve(Context.find("local-gpu"), "03_distributed/layouts")
    assert "the site `one-card`" in str(job.obstacle)


@pytest.mark.parametrize("forked", [True, False])
def test_each_rank_passes_for_a_host_only_on_a_shared_card(monkeypatch, forked):
    from workshop.tasks.common import forked_ranks

    rank = Mock(start=lambda command, env: env)
    monkeypatch.setattr(forked_ranks, "_fork", lambda options: [rank] * 2 * forked)
    monkeypatch.setattr(forked_ranks.SubprocessHandler, "_popen", lambda _, command, env: env)
    own = {"RANK": "2", "LOCAL_RANK": "2"}
    with forked_ranks.waiting(None):
        assert forked_ranks.SubprocessHandler._popen(None, (), own) == own
        shared = forked_ranks.SubprocessHandler._popen(None, (), own | {SHARED_GPU: "1"})
    assert (shared["NCCL_HOSTID"], shared["LOCAL_RANK"], shared["RANK"]) == ("rank2", "0", "2")


def test_checks_on_a_shared_cards_speed_say_that_they_were_not_made(capsys):
    assert check.speed_is_real(SimpleNamespace(hardware="4 \u00d7 NVIDIA H100"))
    assert not capsys.readouterr().out
    assert not check.speed_is_real(SimpleNamespace(hardware=shared_label(4, "NVIDIA H100")))
    assert "were not made" in capsys.readouterr().out


@pytest.mark.parametrize("gib", [24, 80])
def test_no_job_of_the_course_is_too_large_for_one_card(tmp_path, gib):
    node = f"{{gpus: 4, one_card: true, gpu_type: h100, gpu_memory_gib: {gib}}}"
    (site := tmp_path / "site.yaml").write_text(f"scheduler: local\nnode: {node}\n")
    context = Context.find(site, "standard", tmp_path)
    jobs = [resolve(context, name) for name in job_names(context.root)]
    orders = [
        prepare(job) for job in jobs if job.parameters["gpus"] > 1 or job.definition.whole_nodes
    ]
    assert [doubt for order in orders for doubt in order.review(insist=True)] == []


@pytest.mark.parametrize(("one_card", "gib"), [(True, 20), (False, 80)])
def test_the_planner_divides_a_shared_card_among_the_ranks(one_card, gib):
    node = Node(gpus=4, gpu_model="H100", gpu_memory_gib=80, one_card=one_card)
    assert card_of(Site(scheduler="local", node=node), 4).memory_gib == gib


def test_one_card_is_held_to_its_least_mfu_and_to_no_links_floor():
    node = Node(gpus=4, gpu_model="H200", one_card=True)
    limits = limits_for(Site(scheduler="local", node=node))
    assert (limits.min_mfu, limits.card, limits.expects_fabric) == (0.45, None, False)
