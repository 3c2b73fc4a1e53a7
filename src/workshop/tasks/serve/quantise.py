"""Quantise a model's weights with torchao, and measure their size, its speed and its quality."""

from __future__ import annotations

import copy
import itertools
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torchao.quantization import Int8WeightOnlyConfig, IntxWeightOnlyConfig, PerGroup, quantize_
from transformers import AutoModelForCausalLM, AutoTokenizer

from workshop.data.rows import Reading
from workshop.results.serve import Quantise, Quantised
from workshop.tasks.common import devices, harness
from workshop.tasks.common.errors import TaskError
from workshop.tasks.common.lengths import expect_many_lengths
from workshop.tasks.data import conversations

_GROUP, _BATCH = 32, 8
_INT4, _INT2 = torch.int4, torch.int2  # type: ignore[attr-defined]
_WAYS = {
    "int8": (8, Int8WeightOnlyConfig(set_inductor_config=False)),  # a scale for each row
    "int4": (4, IntxWeightOnlyConfig(_INT4, PerGroup(_GROUP))),
    "int2": (2, IntxWeightOnlyConfig(_INT2, PerGroup(_GROUP))),  # the control
}


def _is_quantised(layer: torch.nn.Module, name: str = "") -> bool:
    return isinstance(layer, torch.nn.Linear) and layer.in_features % _GROUP == 0


def _quantised(model: Any, config: Any) -> Any:
    """A copy. The head is outside `base_model`, and is left: it may be the embedding too."""
    # The weights are shared, and not copied: torchao puts new ones in the copy's layers.
    smaller = copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})
    quantize_(smaller.base_model, config, filter_fn=_is_quantised)
    return smaller


def _bytes(tensor: Any) -> int:
    """A quantised tensor passes for one of floats, so count the plain tensors inside it."""
    if not is_traceable_wrapper_subclass(tensor):
        return int(tensor.nbytes)
    return sum(_bytes(getattr(tensor, name)) for name in tensor.__tensor_flatten__()[0])


def _mib(model: Any, bits: int = 8) -> float:
    """Of all weights and scales, if each quantised weight takes `bits`. torchao gives it 8."""
    total = 0.0
    for weight in model.parameters():
        unused = weight.numel() * (1 - bits / 8)
        total += _bytes(weight) - (unused if is_traceable_wrapper_subclass(weight) else 0)
    return total / 2**20


def _texts(args: Any, tokenizer: Any) -> list[str]:
    path = held_out if (held_out := args.prompts / "held_out.jsonl").exists() else args.prompts
    rows = itertools.islice(conversations.read(str(path), Reading(args.encoding)), args.compared)
    if not tokenizer.chat_template:
        raise TaskError(
            f"{args.tuned} has no chat template.", "give a model that was tuned to chat."
        )
    texts = [tokenizer.apply_chat_template(row.messages, tokenize=False) for row in rows]
    if len(texts) < 2:
        raise TaskError(f"{path} gave {len(texts)} row(s) to compare.", "give 2 or more.")
    return texts


def _log_probabilities(model: Any, batch: Any) -> Iterator[Tensor]:
    """For each conversation, of every next token at every position."""
    logits = model(**batch, use_cache=False).logits
    for row, mask in zip(logits, batch["attention_mask"], strict=True):
        yield row[mask.bool()].float().log_softmax(-1)


def _ms_per_token(models: dict[str, Any], token: Tensor, passes: int) -> dict[str, float]:
    """Of one user's decode passes. The models take turns, so that a busy spell slows them all."""
    caches: dict[str, Any] = dict.fromkeys(models)
    seconds: dict[str, list[float]] = {name: [] for name in models}
    for _, (name, model) in itertools.product(range(passes), models.items()):
        start = devices.clock(token.device)
        caches[name] = model(token, past_key_values=caches[name], use_cache=True).past_key_values
        seconds[name].append(devices.clock(token.device) - start)
    return {name: 1e3 * statistics.median(times) for name, times in seconds.items()}


@torch.no_grad()
def quantise(task: harness.Task) -> Quantise:
    args, device = task.args, devices.claim(task)
    expect_many_lengths()
    if min(args.new_tokens, args.context, args.compared) < 1:
        raise TaskError("a setting is too small.", "use positive values.")
    tokenizer: Any = AutoTokenizer.from_pretrained(args.tuned, padding_side="right")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    texts = _texts(args, tokenizer)
    dtype, own = (torch.bfloat16, "bf16") if device.type == "cuda" else (torch.float32, "fp32")
    original: Any = AutoModelForCausalLM.from_pretrained(args.tuned, dtype=dtype)
    if not any(map(_is_quantised, original.to(device).base_model.modules())):
        raise TaskError(
            f"{args.tuned} has no nn.Linear layer whose input's width is a multiple of {_GROUP}.",
            "give another model. GPT-2's layers are of a class of their own.",
        )
    models = {name: _quantised(original, config) for name, (_, config) in _WAYS.items()}

    divergences: dict[str, list[float]] = {name: [] for name in models}
    agreements: dict[str, list[float]] = {name: [] for name in models}
    for start in range(0, len(texts), _BATCH):
        batch = tokenizer(
            texts[start : start + _BATCH],
            padding=True,
            truncation=True,
            max_length=args.context,
            add_special_tokens=False,
            return_token_type_ids=False,
            return_tensors="pt",
        ).to(device)
        wanted = list(_log_probabilities(original, batch))
        for name, model in models.items():
            for before, after in zip(wanted, _log_probabilities(model, batch), strict=True):
                divergences[name].append(float((before.exp() * (before - after)).sum(-1).mean()))
                agreements[name].append(
                    float((before.argmax(-1) == after.argmax(-1)).float().mean())
                )

    ms = _ms_per_token({own: original, **models}, batch["input_ids"][:1, :1], args.new_tokens)
    ways: dict[str, Quantised] = {
        name: {
            "stored_mib": _mib(model),
            "packed_mib": _mib(model, bits=_WAYS[name][0]),
            "ms_per_token": ms[name],
            "kl": divergences[name],
            "same_token": agreements[name],
        }
        for name, model in models.items()
    }
    return {"dtype": own, "stored_mib": _mib(original), "ms_per_token": ms[own], "ways": ways}


if __name__ == "__main__":
    arguments = harness.parser(__doc__)
    arguments.add_argument("--tuned", required=True, help="a chat model's folder")
    arguments.add_argument("--prompts", type=Path, required=True, help="conversations")
    arguments.add_argument("--encoding", default="utf-8", help="of a file with no byte-order mark")
    arguments.add_argument("--compared", type=int, required=True, help="conversations to score")
    arguments.add_argument("--context", type=int, required=True)
    arguments.add_argument("--new-tokens", type=int, required=True, help="decode passes to time")
    harness.run(arguments, quantise)
