"""Take lessons side by side, each to its end, and write their GPU runs as reference records."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from workshop.course import lessons
from workshop.course.lessons import Lesson
from workshop.course.recording import additions, asked, cells, records, stand_ins
from workshop.course.recording.stand_ins import StandIn
from workshop.jobs.errors import WorkshopError
from workshop.jobs.files import read_json_lines, read_text, write_text
from workshop.jobs.runs.dispatch import Dispatcher
from workshop.jobs.runs.record import ACTIVE, read_record
from workshop.jobs.sites import abilities
from workshop.jobs.sites.context import Context
from workshop.jobs.sites.site import Site


def _cap_setting(site: Site, gib: float) -> str:
    """With it, PyTorch refuses each process more than `gib` of the card."""
    card = abilities.card(site)
    if card is None or not 0 < gib < card.memory_gib:
        raise WorkshopError(
            f"this site's card cannot be capped at {gib:g} GiB.",
            fix="use a GPU that the planner knows, and a cap between 0 and its memory.",
        )
    return f"PYTORCH_CUDA_ALLOC_CONF=per_process_memory_fraction:{gib / card.memory_gib:.4f}"


def _copy_of_course(original: Context, jobs_per_card: int, cap_gib: float | None) -> Context:
    """Its definitions can then be rewritten."""
    root = original.workdir / "course"
    for part in ("sbatch", "notebooks", "book/reference", "env"):
        shutil.rmtree(root / part, ignore_errors=True)
        if (original.root / part).exists():
            shutil.copytree(original.root / part, root / part)
    site = yaml.safe_load(read_text(original.site_file)) if original.site_file else {}
    if original.site.node.one_card:
        site["node"]["jobs_per_card"] = jobs_per_card
        if cap_gib is not None:
            site["node"]["gpu_memory_gib"] = cap_gib
            site["environment"] = [*original.site.environment, _cap_setting(original.site, cap_gib)]
        write_text(root / "site.yaml", yaml.safe_dump(site))
    file = root / "site.yaml" if original.site.node.one_card else original.site_file
    return Context(root, original.site, file, original.size, original.workdir)


def _runs_file(lesson: Lesson, context: Context) -> Path:
    return context.workdir / "lessons" / f"{lesson.name}.runs.jsonl"


def _used_by(lesson: Lesson, replaced: Sequence[StandIn]) -> list[StandIn]:
    folders = {lesson.name, *lesson.builds_on}
    return [item for item in replaced if item.job.partition("/")[0] in folders]


def _take(lesson: Lesson, context: Context, offline: bool, deadline: float) -> tuple[bool, str]:
    """Whether it ended with no failure, and its part of the report."""
    notes = context.workdir / "lessons" / f"{lesson.name}.jsonl"
    files = lesson.source.with_suffix(".ipynb"), notes, _runs_file(lesson, context)
    write_text(notes, "")
    unchecked = stand_ins.QUALITY.get(lesson.name, []) if offline else []
    if (left := deadline - time.monotonic()) > 0:
        with notes.with_suffix(".log").open("w") as log, suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [sys.executable, "-m", cells.__name__, *files, *unchecked],
                cwd=context.root / "notebooks",
                env=os.environ | context.environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=left,
                check=False,
            )
    found = list(read_json_lines(notes))
    count = Counter(note["kind"] for note in found)
    state = "ended" if count[cells.ENDED] else "DID NOT END"
    kinds = (cells.PASSED, cells.FAILED, cells.NOT_MADE, cells.LEFT_OUT)
    lines = [f"{lesson.name} {state}: " + ", ".join(f"{count[kind]} {kind}" for kind in kinds)]
    lines += [
        f"  code cell {note['cell']}, {note['kind']}: {' '.join(note['text'].split())}"
        for note in found
        if note["kind"] in kinds[1:]
    ]
    report = records.anonymous("\n".join(lines), context)
    print(report, flush=True)
    return bool(count[cells.ENDED] and not count[cells.FAILED]), report


def _settle_runs(context: Context) -> None:
    """Cancel what is unfinished, and bring the record of each run up to date."""
    dispatcher = Dispatcher(context)
    for folder in dispatcher.folders():
        if read_record(folder).state in ACTIVE:
            dispatcher.open(folder).cancel()


def record(original: Context, args: argparse.Namespace) -> bool:
    deadline = time.monotonic() + args.minutes * 60
    if original.site.scheduler != "local":
        raise WorkshopError("records are made on a local site.", fix="give --site one-card.")
    if args.cap_gib is not None and not original.site.node.one_card:
        raise WorkshopError("--cap-gib is for a site with one card.", fix="give --site one-card.")
    context = _copy_of_course(original, args.jobs_per_card, args.cap_gib)
    additions.add_all(context.root)
    chosen = lessons.select(context.root, args.lessons)
    runs_files = [_runs_file(lesson, context) for lesson in chosen]
    for file in runs_files:
        write_text(file, "")
    models = context.workdir / "models"
    own = dict(args.use)
    replaced = stand_ins.substitute(context.root, context.size, models, own) if args.offline else []
    # Lessons with the most jobs go first, as a long one that started last would run alone.
    chosen.sort(key=lambda lesson: -len(lesson.jobs))
    names = {item.published for lesson in chosen for item in _used_by(lesson, replaced)}
    names &= stand_ins.PUBLISHED.keys() - own.keys()
    take = partial(_take, context=context, offline=args.offline, deadline=deadline)
    try:
        with ThreadPoolExecutor(args.at_once) as pool:
            list(pool.map(lambda name: stand_ins.make(name, models, args.minutes * 60), names))
            taken = list(pool.map(take, chosen))
        # Another lesson's job may have held the memory. Finished runs are reused.
        for n, (_, report) in enumerate(taken):
            if "[cuda_oom]" in report and len(chosen) > 1:
                taken[n] = take(chosen[n])
    finally:
        _settle_runs(context)
        if args.cap_gib is None:  # A small card's jobs are not those that the lessons draw.
            written = records.write_all(context, args.out, asked.read(runs_files), replaced)
            print(f"{len(written)} records are in {args.out}.")
    for lesson, (_, report) in zip(chosen, taken, strict=True):
        name = lesson.name if args.cap_gib is None else f"{lesson.name}-{args.cap_gib:g}gib"
        write_text(args.out / "reports" / f"{name}.txt", f"{report}\n")
    return all(passed for passed, _ in taken)


def _own_file(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if not (path and Path(path).exists()):
        raise argparse.ArgumentTypeError(f"{text} is not NAME=PATH, with a path that exists.")
    return name, Path(path).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m workshop.course.recording", description=__doc__
    )
    parser.add_argument("lessons", nargs="*", help="such as 03 14 benchmark; by default all")
    parser.add_argument("--out", type=Path, default=Path("book/reference"))
    parser.add_argument("--minutes", type=float, default=600, help="then stop, and keep what ended")
    parser.add_argument("--offline", action="store_true", help="use random weights and local rows")
    parser.add_argument(
        "--use",
        type=_own_file,
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="with --offline, your own file or folder in place of that download",
    )
    parser.add_argument("--at-once", type=int, default=8, help="lessons side by side")
    parser.add_argument("--jobs-per-card", type=int, default=3)
    parser.add_argument("--cap-gib", type=float, help="as on a smaller card, with no records")
    parser.add_argument("--site", default="one-card")
    parser.add_argument("--size", default="standard")
    parser.add_argument("--workdir", default="work/recording")
    args = parser.parse_args()
    if not min(args.minutes, args.at_once, args.jobs_per_card) > 0:
        parser.error("--minutes, --at-once and --jobs-per-card must be above 0.")
    if args.use and not args.offline:
        parser.error("--use needs --offline.")
    try:
        original = Context.find(args.site, args.size, args.workdir)
        # A second call would rewrite the first one's copy of the course, and cancel its jobs.
        with FileLock(original.workdir / ".recording.lock", timeout=0):
            sys.exit(0 if record(original, args) else 1)
    except Timeout:
        sys.exit(f"Error: another call is using {args.workdir}.\nFix: wait for it to end.")
    except (WorkshopError, subprocess.SubprocessError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
