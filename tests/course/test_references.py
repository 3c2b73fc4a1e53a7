"""Keeping a run as a reference, and what the book says of it."""

import json
import shutil
from types import SimpleNamespace

import pytest

from tests.support import ROOT
from workshop.course import references
from workshop.course.book import tables
from workshop.jobs.errors import WorkshopError


def _keep(tmp_path, monkeypatch, files=(), state="COMPLETED", **fields):
    plain = {"job": "04_finetune/sft", "size": "standard", "hardware": "a card", "packages": {}}
    record = {"parameters": {}, "result": {}, "hosts": ["rack7", "rack9"]} | fields
    record = SimpleNamespace(
        state=state, seconds=2, ended_at=3, model_dump=lambda include: plain, **record
    )
    monkeypatch.setattr(references, "read_record", lambda folder: record)
    references.keep(tmp_path, out := tmp_path / "book/reference/one.json", files)
    return references.Reference(out)


def test_a_reference_names_no_host_or_folder_and_keeps_its_files(tmp_path, monkeypatch):
    (grid := tmp_path / "base.png").write_bytes(b"pixels")
    result = {"checks": [{"node": "rack9", "evidence": {"folder": "/scratch/me/checkpoints"}}]}
    kept = _keep(tmp_path, monkeypatch, [grid], result=result | {"sample": "/ is a slash/"})
    assert kept.result["checks"] == [{"node": "node2", "evidence": {"folder": "checkpoints"}}]
    assert kept.result["sample"] == "/ is a slash/"
    assert (kept.artifact / "base.png").read_bytes() == b"pixels"


def test_every_references_title_fits_over_half_a_plot():
    titles = {item.title for item in references.load_all(ROOT)}
    assert titles and max(map(len, titles)) <= 40, titles


def test_a_failed_run_is_no_reference(tmp_path, monkeypatch):
    with pytest.raises(WorkshopError, match="is FAILED"):
        _keep(tmp_path, monkeypatch, state="FAILED")


@pytest.mark.parametrize(
    ("changes", "shown"), [({}, ""), ({"lora_lr": 9, "lora_steps": 1}, "lora_steps, lora_lr")]
)
def test_the_book_says_which_parameters_were_not_the_sizes(tmp_path, changes, shown):
    shutil.copytree(ROOT / "sbatch/17_diffusion", tmp_path / "sbatch/17_diffusion")
    record = json.loads((ROOT / "book/reference/17-lora.json").read_text())
    record["parameters"] |= changes
    (tmp_path / "book/reference").mkdir(parents=True)
    (tmp_path / "book/reference/one.json").write_text(json.dumps(record))
    assert tables.TABLES["tested"](tmp_path).endswith(f"| {shown} |")


def test_the_book_keeps_records_of_another_torch_apart(tmp_path):
    shutil.copytree(ROOT / "sbatch/04_finetune", tmp_path / "sbatch/04_finetune")
    (tmp_path / "book/reference").mkdir(parents=True)
    for name, packages in {
        "lora": {"torch": "2.11.0+cu130", "nemo_automodel": "0.7.0"},
        "sft": {"torch": "2.13.0"},
    }.items():
        record = json.loads((ROOT / f"book/reference/04-{name}.json").read_text())
        record |= {"hardware": "a card", "packages": packages}
        (tmp_path / f"book/reference/{name}.json").write_text(json.dumps(record))
    older, lora, newer, sft = tables.TABLES["tested"](tmp_path).split("\n\n")
    assert older == "**a card**, torch 2.11.0, Automodel 0.7.0"
    assert newer == "**a card**, torch 2.13.0"
    assert lora.splitlines()[-1].startswith("| `04_finetune/lora` |")
    assert sft.splitlines()[-1].startswith("| `04_finetune/sft` |")


@pytest.mark.parametrize(("more", "timed"), [({}, "task"), ({"revisions": {}}, "script")])
def test_the_book_says_what_a_records_seconds_cover(tmp_path, more, timed):
    shutil.copytree(ROOT / "sbatch/04_finetune", tmp_path / "sbatch/04_finetune")
    record = json.loads((ROOT / "book/reference/04-sft.json").read_text())
    record.pop("revisions", None)
    (tmp_path / "book/reference").mkdir(parents=True)
    (tmp_path / "book/reference/one.json").write_text(json.dumps(record | more | {"seconds": 7}))
    assert f"| 7 | {timed} |" in tables.TABLES["tested"](tmp_path)
