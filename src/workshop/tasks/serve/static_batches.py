"""The control of a load test: the same requests through `generate`, one batch after another."""

from __future__ import annotations

from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from workshop.tasks.common import decoding, devices, harness
from workshop.tasks.common.lengths import expect_many_lengths
from workshop.tasks.serve.latency import Prompt, Timing


class _Stopwatch:
    """A streamer. `generate` hands it the prompts, and then each step's tokens."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.times: list[float] = []

    def put(self, tokens: torch.Tensor) -> None:
        self.times.append(devices.clock(self.device))

    def end(self) -> None:
        pass


class Batches:
    def __init__(self, task: harness.Task) -> None:
        self.device, self.new_tokens = devices.claim(task), task.args.new_tokens
        expect_many_lengths()
        self.tokenizer: Any = AutoTokenizer.from_pretrained(task.args.model, padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        dtype = torch.bfloat16 if self.device.type == "cuda" else torch.float32
        self.model: Any = AutoModelForCausalLM.from_pretrained(task.args.model, dtype=dtype)
        self.model.to(self.device)
        decoding.drop_sampling_defaults(self.model)

    def _generate(
        self, prompts: list[Prompt], **settings: Any
    ) -> tuple[list[int], list[list[int]]]:
        """The prompts' lengths, and their greedy continuations."""
        texts = self.tokenizer.apply_chat_template(
            prompts, add_generation_prompt=True, tokenize=False, enable_thinking=False
        )
        batch = self.tokenizer(texts, padding=True, add_special_tokens=False, return_tensors="pt")
        out = self.model.generate(
            **batch.to(self.device),
            max_new_tokens=self.new_tokens,
            do_sample=False,
            pad_token_id=self.tokenizer.pad_token_id,
            **settings,
        )
        given = batch["attention_mask"]
        return given.sum(1).tolist(), out[:, given.shape[1] :].tolist()

    def answers(self, prompts: list[Prompt], size: int) -> list[str]:
        texts = []
        for start in range(0, len(prompts), size):
            _, tokens = self._generate(prompts[start : start + size])
            texts += self.tokenizer.batch_decode(tokens, skip_special_tokens=True)
        return [text.strip() for text in texts]

    def timings(self, prompts: list[Prompt], size: int) -> list[Timing]:
        """Each batch is full the moment the last one ends, which is the best case for it."""
        timings = []
        for start in range(0, len(prompts), size):
            watch, sent = _Stopwatch(self.device), devices.clock(self.device)
            given, written = self._generate(
                prompts[start : start + size], streamer=watch, eos_token_id=None
            )
            timings += [
                Timing(sent, watch.times[1], watch.times[-1], length, len(tokens))
                for length, tokens in zip(given, written, strict=True)
            ]
        return timings
