"""A judge that is loaded in the job."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from workshop.tasks.common import decoding, devices
from workshop.tasks.common.errors import TaskError
from workshop.tasks.common.harness import Task
from workshop.tasks.common.lengths import expect_many_lengths


class LocalJudge:
    def __init__(self, task: Task) -> None:
        self._args, device = task.args, devices.claim(task)
        expect_many_lengths()
        if not task.args.judge:
            raise TaskError("no judge is named.", "set `judge` to an instruction-tuned model.")
        self._words: Any = AutoTokenizer.from_pretrained(task.args.judge, padding_side="left")
        if not self._words.chat_template:
            raise TaskError("the judge has no chat template.", "use an instruction-tuned model.")
        self._words.pad_token = self._words.pad_token or self._words.eos_token
        dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
        self._model: Any = AutoModelForCausalLM.from_pretrained(task.args.judge, dtype=dtype)
        self._model.to(device)
        decoding.drop_sampling_defaults(self._model)

    def _tokens(self, prompt: str, opening: str, where: str) -> list[int]:
        text = self._words.apply_chat_template(
            [{"role": "user", "content": prompt}],
            add_generation_prompt=True,
            tokenize=False,
            enable_thinking=False,
        )
        tokens: list[int] = self._words.encode(text + opening, add_special_tokens=False)
        needed = len(tokens) + self._args.new_tokens
        if needed > (context := self._model.config.max_position_embeddings):
            raise TaskError(
                f"{where}: judging this needs {needed:,} tokens, and the judge reads {context:,}.",
                "shorten the row, or use another judge.",
            )
        return tokens

    def __call__(self, prompts: Mapping[str, str], opening: str) -> list[str]:
        """Greedy replies. Each is begun with `opening`, as a small model seldom keeps to a form."""
        tokens = [self._tokens(prompt, opening, where) for prompt, where in prompts.items()]
        by_length = sorted(range(len(tokens)), key=lambda i: len(tokens[i]))
        replies = [""] * len(tokens)
        for start in range(0, len(tokens), self._args.batch):
            places = by_length[start : start + self._args.batch]
            batch = self._words.pad({"input_ids": [tokens[i] for i in places]}, return_tensors="pt")
            out = self._model.generate(
                **batch.to(self._model.device),
                max_new_tokens=self._args.new_tokens,
                do_sample=False,
                pad_token_id=self._words.pad_token_id,
            )
            for place, new in zip(places, out[:, batch["input_ids"].shape[1] :], strict=True):
                replies[place] = opening + self._words.decode(new, skip_special_tokens=True)
        return replies
