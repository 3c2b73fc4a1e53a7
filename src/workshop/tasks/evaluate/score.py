"""Score a model, its fine-tuned version and two made from them with lm-eval, item by item."""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers
from lm_eval import evaluator
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from transformers import AutoModelForCausalLM, AutoTokenizer

from workshop.results.evaluate import Score, WorkedItem
from workshop.tasks.common import decoding, devices, evidence, harness
from workshop.tasks.common.errors import TaskError
from workshop.tasks.common.lengths import expect_many_lengths
from workshop.tasks.evaluate.lm_eval_tasks import BENCHMARKS, Suite

Sample = dict[str, Any]
# The other two take every test.
_ONLY = {"blended": ("held_out", "text"), "damaged": ("text",)}


class WholeInputs(HFLM):  # type: ignore[misc]
    """Refuses an item that is too long, where lm-eval would cut off its start and go on."""

    def _require_room(self, request: Any, tokens: int) -> None:
        if tokens > self.max_length:
            raise TaskError(
                f"{request.doc['where']}: this item needs {tokens:,} tokens, and the model reads "
                f"{self.max_length:,}.",
                "shorten the row, or remove it.",
            )

    def loglikelihood(self, requests: list[Any], disable_tqdm: bool = False) -> Any:
        for request in requests:
            # The last token is predicted, and never read.
            self._require_room(request, len(self.tok_encode("".join(request.args))) - 1)
        return super().loglikelihood(requests, disable_tqdm=True)

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> Any:
        decoding.drop_sampling_defaults(self.model)
        for request in requests:
            prompt, settings = request.args
            self._require_room(request, len(self.tok_encode(prompt)) + settings["max_gen_toks"])
        return super().generate_until(requests, disable_tqdm=True)


def _suite(args: argparse.Namespace, folder: Path, tokenizer: Any) -> Suite:
    folder.mkdir()
    suite = Suite(folder, args.encoding)
    if args.held_out:
        # Lesson 04's artifact holds the training rows too.
        inside = Path(args.held_out, "held_out.jsonl")
        source = str(inside) if inside.exists() else args.held_out
        suite.add_held_out(source, args.held_out_limit, tokenizer)
    if args.questions:
        suite.add_questions(args.questions, args.questions_limit)
    if args.text:
        suite.add_text(args.text, args.text_limit)
    if args.exams:
        for file in sorted(Path(args.exams, "exams").glob("*.jsonl")):
            suite.add_exam(file, tokenizer)
    for name, add in BENCHMARKS.items():
        if source := getattr(args, name):
            add(suite, source, args.benchmark_limit)
    suite.reading.print_remarks()
    if not suite.tests:
        raise TaskError("there is nothing to score.", "give questions, text or a benchmark.")
    return suite


@torch.no_grad()
def _damage(model: Any, noise: float) -> None:
    """Add noise to each matrix of the blocks, in proportion to its own spread."""
    torch.manual_seed(0)
    ends = (model.get_input_embeddings().weight, model.get_output_embeddings().weight)
    for weight in model.parameters():
        if weight.ndim > 1 and not any(weight is end for end in ends):
            weight.add_(noise * weight.std() * torch.randn_like(weight))


@torch.no_grad()
def _blend(tuned: Any, base: Any, share: float) -> None:
    """Keep `share` of the change that fine-tuning made to each weight."""
    before = base.state_dict()
    for name, weight in tuned.named_parameters():
        weight.lerp_(before[name].to(weight.device), 1 - share)


def _models(args: argparse.Namespace, device: torch.device) -> Iterator[tuple[str, Any]]:
    """One at a time on the device. Each may be changed once the next is asked for."""
    dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
    base: Any = AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype)
    if not args.tuned:
        yield "base", base.to(device)
        return
    tuned: Any = AutoModelForCausalLM.from_pretrained(args.tuned, dtype=dtype)
    shapes = [{name: w.shape for name, w in m.state_dict().items()} for m in (base, tuned)]
    if shapes[0] != shapes[1]:
        raise _unrelated("shapes")
    yield "base", base.to(device)
    base.cpu()
    yield "tuned", tuned.to(device)
    if args.blend:
        _blend(tuned, base, args.blend)
        yield "blended", tuned
    tuned.cpu()
    if args.noise:
        _damage(base, args.noise)
        yield "damaged", base.to(device)


def _unrelated(what: str) -> TaskError:
    return TaskError(
        f"the two models have different {what}, so one is not the other fine-tuned.",
        "set `model` to the tuned model's base, or score each alone with compare=False.",
    )


def _tokenizer(args: argparse.Namespace) -> Any:
    """The tuned model's, for both: a base model may have no chat template."""
    tokenizer: Any = AutoTokenizer.from_pretrained(args.tuned or args.model)
    if (
        args.tuned
        and tokenizer.get_vocab() != AutoTokenizer.from_pretrained(args.model).get_vocab()
    ):
        raise _unrelated("vocabularies")
    return tokenizer


def _score(sample: Sample, metric: str) -> float:
    if metric != "bits_per_byte":
        return float(sample[metric])
    log_likelihood, size = sample[metric]
    return float(-log_likelihood / size / math.log(2))


def _require_finite(name: str, samples: list[Sample]) -> None:
    """lm-eval would take NaN for the likeliest choice, and report a score."""
    for sample in samples:
        for reply in sample["filtered_resps"]:
            value = reply[0] if isinstance(reply, tuple | list) else reply
            if isinstance(value, float) and math.isnan(value):
                raise TaskError(f"the {name} model's output is NaN.", "check its training loss.")


def _worked(sample: Sample) -> WorkedItem:
    """One multiple-choice item, with what lm-eval asked and got."""
    return {
        "prompt": sample["arguments"][0][0],
        "choices": sample["doc"]["choices"],
        "answer": sample["doc"]["answer"],
        "log_likelihoods": [reply[0] for reply in sample["filtered_resps"]],
    }


def evaluate(task: harness.Task) -> Score:
    args, device = task.args, devices.claim(task)
    expect_many_lengths()
    tokenizer = _tokenizer(args)
    scores: dict[str, dict[str, list[float]]] = {}
    replies: dict[str, list[str]] = {}
    result: Score = {"lm_eval": {}, "tests": {}}
    with task.publishing() as out, tempfile.TemporaryDirectory() as scratch:
        datasets.config.HF_DATASETS_CACHE = Path(scratch, "cache")
        datasets.disable_progress_bars()
        transformers.logging.disable_progress_bar()
        suite = _suite(args, out / "tasks", tokenizer)
        # `datasets` would read a $ or [ in the workdir's path as a variable or a pattern.
        copy = shutil.copytree(suite.folder, Path(scratch, "tasks"))
        manager = TaskManager(include_path=copy, include_defaults=False)
        for name, model in _models(args, device):
            wanted = _ONLY.get(name, suite.tests)
            tests = {key: test for key, test in suite.tests.items() if key in wanted}
            if not tests:
                continue
            print(f"Scoring the {name} model on {', '.join(tests)}")
            with contextlib.chdir(copy):
                loaded = manager.load([one for test in tests.values() for one in test.tasks])
            wrapped = WholeInputs(model, tokenizer=tokenizer, batch_size=args.batch)
            found = evaluator.evaluate(wrapped, loaded, log_samples=True)
            result["lm_eval"][name] = {
                one: {k.removesuffix(",none"): v for k, v in row.items() if k.endswith(",none")}
                for one, row in found["results"].items()
            }
            for key, test in tests.items():
                samples = [sample for one in test.tasks for sample in found["samples"][one]]
                _require_finite(name, samples)
                scores.setdefault(key, {})[name] = [_score(s, test.metric) for s in samples]
                if key == "held_out":
                    replies[name] = [sample["filtered_resps"][0].strip() for sample in samples]
                elif key == "questions":
                    result.setdefault("worked", _worked(samples[0]))
        if replies:
            rows = [
                {key: item[key] for key in ("where", "turns", "answer")}
                | {name: said[i] for name, said in replies.items()}
                for i, item in enumerate(suite.tests["held_out"].items)
            ]
            (out / "replies.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        harness.write_json(out / "scores.json", scores)
        evidence.leave(task, out, {})
        written = json.loads((out / "scores.json").read_text())
    result["tests"] = {
        key: {
            "metric": test.metric,
            "items": len(test.items),
            "available": test.available,
            "means": {name: sum(each) / len(each) for name, each in written[key].items()},
        }
        for key, test in suite.tests.items()
    }
    if "questions" in suite.tests:
        items = suite.tests["questions"].items
        result["chance"] = sum(1 / len(item["choices"]) for item in items) / len(items)
    return result


def parser() -> argparse.ArgumentParser:
    arguments = harness.parser(__doc__)
    arguments.add_argument("--model", required=True)
    for name in ("tuned", "held_out", "questions", "text", "exams", *BENCHMARKS):
        arguments.add_argument(f"--{name.replace('_', '-')}", default="")
    for name in ("held-out", "questions", "text", "benchmark"):
        arguments.add_argument(f"--{name}-limit", type=int, default=0, help="0 for all items")
    arguments.add_argument("--encoding", default="utf-8", help="of a file with no byte-order mark")
    arguments.add_argument("--blend", type=float, default=0.0, help="the share of tuning to keep")
    arguments.add_argument("--noise", type=float, default=0.0, help="the control's damage")
    arguments.add_argument("--batch", type=int, default=1)
    return arguments


if __name__ == "__main__":
    harness.run(parser(), evaluate)
