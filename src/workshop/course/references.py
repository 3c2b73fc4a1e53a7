"""Records of real GPU runs in book/reference/, which lessons draw beside the attendee's own.

To add one: `python -m workshop.course.references RUN_FOLDER book/reference/NAME.json [FILE...]`.
The files, such as a grid of samples, are kept in the folder NAME beside it.
"""

from __future__ import annotations

import datetime
import json
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workshop.jobs.errors import WorkshopError
from workshop.jobs.files import read_json_lines, write_text
from workshop.jobs.runs.record import read_record

if TYPE_CHECKING:
    import pandas as pd

REFERENCE_VERSION = 1


class Reference:
    def __init__(self, path: Path) -> None:
        self._data = data = json.loads(path.read_text(encoding="utf-8"))
        if data["version"] > REFERENCE_VERSION:
            raise WorkshopError("this record's format is newer than this release.", file=path)
        self.job: str = data["job"]
        self.size: str = data["size"]
        self.hardware: str = data["hardware"]
        self.parameters: dict[str, Any] = data["parameters"]
        self.packages: dict[str, str] = data["packages"]
        self.result: dict[str, Any] = data["result"]
        self.artifact = path.with_suffix("")
        """The folder with what was kept of the run's artifact, if anything was."""

    @property
    def title(self) -> str:
        """Short enough for a panel. The plot's foot names the hardware in full."""
        cards = self.hardware.partition(", shared")[0]
        cards = cards.replace("NVIDIA ", "").replace(" 80GB HBM3", "")
        return f"Reference: size {self.size} on {cards}"

    @property
    def metrics(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self._data["metrics"])


def load_all(root: Path) -> list[Reference]:
    return [Reference(path) for path in sorted(root.glob("book/reference/*.json"))]


def _without_folder(value: Any) -> Any:
    is_path = isinstance(value, str) and (os.path.isabs(value) or os.path.isfile(value))
    return Path(value).name if is_path else value


def _anonymous(value: Any, hosts: Sequence[str], key: str = "") -> Any:
    """A result in which nodes are numbered, and folders have only their last name."""
    if isinstance(value, dict):
        return {name: _anonymous(item, hosts, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_anonymous(item, hosts, key) for item in value]
    if key == "node" and value in hosts:
        return f"node{hosts.index(value) + 1}"
    return _without_folder(value) if key == "folder" else value


def keep(folder: Path, out: Path, files: Sequence[Path] = ()) -> None:
    """Save a finished run's record and metrics, without its paths and host names."""
    record = read_record(folder)
    if record.state != "COMPLETED" or not (record.seconds and record.ended_at):
        raise WorkshopError(f"this run is {record.state}, so it is no reference.", file=folder)
    kept = {
        "version": REFERENCE_VERSION,
        **record.model_dump(
            include={"job", "size", "scheduler", "hardware", "packages", "inputs", "revisions"}
        ),
        "date": datetime.datetime.fromtimestamp(record.ended_at, datetime.UTC).date().isoformat(),
        "seconds": round(record.seconds, 1),
        "parameters": {name: _without_folder(value) for name, value in record.parameters.items()},
        "result": _anonymous(record.result, record.hosts),
    }
    rows = (
        json.dumps({k: float(f"{v:.5g}") if isinstance(v, float) else v for k, v in row.items()})
        for row in read_json_lines(folder / "metrics.jsonl")
    )
    lines = [f" {json.dumps(name)}: {json.dumps(value)}" for name, value in kept.items()]
    lines.append(' "metrics": [\n  ' + ",\n  ".join(rows) + "\n ]")
    write_text(out, "{\n" + ",\n".join(lines) + "\n}\n")
    for file in files:
        out.with_suffix("").mkdir(exist_ok=True)
        shutil.copyfile(file, out.with_suffix("") / file.name)


if __name__ == "__main__":
    keep(Path(sys.argv[1]), Path(sys.argv[2]), [Path(name) for name in sys.argv[3:]])
