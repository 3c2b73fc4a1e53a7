"""Answer the conversations in the run's mailbox, until told to stop or left idle."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

import jinja2
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from workshop.mailbox import Mailbox
from workshop.results import serve as results
from workshop.tasks.common import decoding, devices, harness
from workshop.tasks.common.errors import TaskError
from workshop.tasks.common.lengths import expect_many_lengths


def trained_system_prompt(folder: Path) -> str:
    """The one that a fine-tuned model saw before its examples. Without it, it answers worse."""
    if not (facts := folder / "training.json").is_file():
        return ""
    return json.loads(facts.read_text(encoding="utf-8")).get("system_prompt") or ""


def answer(
    model: Any, tokenizer: Any, system_prompt: str, messages: list[dict[str, str]], limit: int
) -> dict[str, Any]:
    system = [{"role": "system", "content": system_prompt}] if system_prompt else []
    try:
        prompt = tokenizer.apply_chat_template(
            system + messages, add_generation_prompt=True, tokenize=False, enable_thinking=False
        )
    except jinja2.TemplateError as error:
        return {"error": f"the model's chat template refuses this conversation ({error})."}
    batch = tokenizer(prompt, add_special_tokens=False, return_tensors="pt").to(model.device)
    given = batch["input_ids"].shape[1]
    if given + limit > (context := model.config.max_position_embeddings):
        return {"error": f"the conversation has {given} tokens, and the model reads {context}."}
    out = model.generate(**batch, max_new_tokens=limit, do_sample=False)[0, given:]
    return {
        "system_prompt": system_prompt,
        "prompt": prompt,
        "prompt_tokens": given,
        "reply": tokenizer.decode(out, skip_special_tokens=True).strip(),
        "cut_short": len(out) == limit,
    }


def serve(task: harness.Task) -> results.Chat:
    device = devices.claim(task)
    expect_many_lengths()
    tokenizer: Any = AutoTokenizer.from_pretrained(task.args.model)
    if not tokenizer.chat_template:
        raise TaskError("this model has no chat template.", "use an instruction-tuned one.")
    dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
    model: Any = AutoModelForCausalLM.from_pretrained(task.args.model, dtype=dtype)
    model.to(device)
    decoding.drop_sampling_defaults(model)
    trained_with = trained_system_prompt(task.args.model)
    print("Ready for questions.")
    answered, last_used = 0, time.monotonic()

    def in_use() -> bool:
        return bool(time.monotonic() - last_used < task.args.idle_seconds)

    facts = {"hardware": task.hardware}
    for request, reply in Mailbox().receive(facts, in_use):
        system_prompt = trained_with if (given := request["system_prompt"]) is None else given
        said = answer(model, tokenizer, system_prompt, request["messages"], task.args.new_tokens)
        reply.add(said | facts)
        reply.end()
        answered, last_used = answered + 1, time.monotonic()
    return {"answered": answered}


if __name__ == "__main__":
    arguments = harness.parser(__doc__)
    arguments.add_argument("--model", type=Path, required=True)
    arguments.add_argument("--new-tokens", type=int, required=True)
    arguments.add_argument("--idle-seconds", type=float, required=True)
    arguments.add_argument("--shift", type=int, help="tells one conversation's jobs apart")
    harness.run(arguments, serve)
