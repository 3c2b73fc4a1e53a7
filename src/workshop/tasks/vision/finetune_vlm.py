"""Tune a vision-language model with LoRA in NeMo Automodel, and score it before and after."""

from __future__ import annotations

import dataclasses
import itertools
import random
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workshop.results.vision import FinetuneVlm, ImageLossMask
from workshop.tasks import picture_chat
from workshop.tasks.common import harness
from workshop.tasks.common.errors import TaskError
from workshop.tasks.common.lengths import expect_many_lengths
from workshop.tasks.picture_chat import Item
from workshop.tasks.train import hf_export
from workshop.tasks.train.batches import IGNORED
from workshop.tasks.train.training import Training
from workshop.tasks.vision import field_accuracy, vlm_parts

_SHOWN = 4


def shuffled(rows: Sequence[Item]) -> list[Item]:
    """Each question and answer, with the picture of another row."""
    order = random.Random(0).sample(range(len(rows)), len(rows))
    other = dict(zip(order, order[1:] + order[:1], strict=True))
    return [dataclasses.replace(row, picture=rows[other[n]].picture) for n, row in enumerate(rows)]


def _mask(training: Training, tokenizer: Any) -> ImageLossMask:
    """The first held-out example, from Automodel's own loader. A run of image tokens is one."""
    batch = next(iter(training.recipe.val_dataloader))
    real = batch["attention_mask"][0].bool()
    ids, labels = batch["input_ids"][0][real].tolist(), batch["labels"][0][real].tolist()
    image = training.model.config.image_token_id
    pairs = zip([*ids, labels[-1]], [False, *(n != IGNORED for n in labels)], strict=True)
    shown = []
    for (token, counts), run in itertools.groupby(pairs):
        length = len(list(run))
        texts = (
            [f"{length} image tokens"] if token == image else [tokenizer.decode([token])] * length
        )
        shown += [(text, counts) for text in texts]
    return {
        "tokens": [text for text, _ in shown],
        "counted": [counts for _, counts in shown],
        "counted_text": tokenizer.decode([n for n in labels if n != IGNORED], True).strip(),
        "image_tokens": ids.count(image),
    }


def _samples(rows: Sequence[Item], said: dict[str, list[str]]) -> list[dict[str, str]]:
    """The first rows, whatever their scores. Their pictures are saved in the run's folder."""
    found = []
    for number, row in enumerate(rows[:_SHOWN]):
        picture = row.picture()
        picture.thumbnail((480, 480))
        picture.save(file := f"sample-{number}.png")
        replies = {name: texts[number] for name, texts in said.items()}
        found.append({"file": file, "question": row.question, "answer": row.answer, **replies})
    return found


def _inputs(training: Training) -> tuple[Any, list[Item], list[Item]]:
    """The processor, and the training and held-out rows, once they are known to suit each other."""
    from transformers import AutoConfig

    config = training.config
    processor = config.get("processor").instantiate()
    data, held_out = (config.get(name).instantiate() for name in ("dataset", "validation_dataset"))
    if len(data) < (batch := config.get("step_scheduler.global_batch_size")):
        raise TaskError(
            f"there are {len(data)} training rows, and one step takes {batch}.",
            "give more pictures, or lower `batch`.",
        )
    picture_chat.check([*data, *held_out], processor, context := training.task.args.context)
    start = config.get("model.pretrained_model_name_or_path")
    most = AutoConfig.from_pretrained(start).get_text_config().max_position_embeddings
    if picture_chat.prompts(data[:1], processor)["input_ids"].shape[1] + context > most:
        raise TaskError(
            f"a picture and {context} tokens of text exceed the {most} that the model reads.",
            "lower `context` or `image_size`.",
        )
    return processor, data, held_out


def finetune_vlm(task: harness.Task) -> FinetuneVlm | None:
    training = Training(task, task.args.recipe)
    expect_many_lengths()
    processor, data, held_out = _inputs(training)
    training.set_up()
    vlm_parts.refuse_frozen_adapters(training.model)
    mask, initial = _mask(training, processor.tokenizer), vlm_parts.checksums(training.model)
    training.train()
    parts = vlm_parts.since(initial, training.model)
    training.finish()
    if not task.is_main:
        return None
    size, at_once = training.config.get("step_scheduler.local_batch_size"), task.args.at_once
    start = training.config.get("model.pretrained_model_name_or_path")
    model = picture_chat.load(start, training.device)
    initial = vlm_parts.checksums(model)
    base_loss = picture_chat.losses(model, processor, held_out, size)["answer"]
    said = {"before": picture_chat.replies(model, processor, held_out, at_once)}
    del model
    with task.publishing() as out:
        probe = picture_chat.prompts(held_out[:1], processor)
        model, merge = hf_export.export_with(picture_chat.load, training, processor, out, probe)
        processor = picture_chat.processor(str(out))
        losses = picture_chat.losses(model, processor, held_out, size)
        hf_export.confirm(training, losses["answer"], training.held_out_losses[-1])
        said["after"] = picture_chat.replies(model, processor, held_out, at_once)
        said["shuffled"] = picture_chat.replies(model, processor, shuffled(held_out), at_once)
    wanted = [row.answer for row in held_out]
    scores = {
        name: list(map(field_accuracy.accuracy, texts, wanted)) for name, texts in said.items()
    }
    print(f"Field accuracy {statistics.mean(scores['after']):.2f}. The model is in {task.args.out}")
    return {
        **merge,
        "examples": len(data),
        "parts": parts,
        "parts_of_export": vlm_parts.since(initial, model),
        "mask": mask,
        "held_out_loss": training.held_out_losses[-1],
        "export_loss": losses["answer"],
        "prompt_loss": losses["prompt"],
        "base_loss": base_loss,
        "peak_gib": training.peak_gib,
        "scores": scores,
        "chance": field_accuracy.chance([row.question for row in held_out], wanted),
        "samples": _samples(held_out, said),
    }


if __name__ == "__main__":
    arguments = harness.parser(__doc__)
    arguments.add_argument("--recipe", type=Path, required=True)
    arguments.add_argument("--context", type=int, required=True, help="the most tokens of text")
    arguments.add_argument("--at-once", type=int, required=True, help="pictures asked together")
    harness.run(arguments, finetune_vlm)
