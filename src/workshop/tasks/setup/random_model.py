"""Write a model with random weights and a local tokenizer. It takes FOLDER and a config as JSON."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

from workshop.tasks.data import texts
from workshop.tasks.data.chat_templates import PLAIN_TEMPLATE

_END = "<|endoftext|>"


def _tokenizer(size: int) -> Any:
    """Learnt from the standard library, and filled up so that every id can be decoded."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=min(size, 16384),
        special_tokens=[_END],
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    files = list(texts.stdlib_files())[: max(2, size // 1000)]
    tokenizer.train_from_iterator((file.read_text(errors="replace") for file in files), trainer)
    learnt = json.loads(tokenizer.to_str())
    vocabulary = learnt["model"]["vocab"]
    vocabulary |= {f"<unused{n}>": n for n in range(len(vocabulary), size)}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(json.dumps(learnt)),
        eos_token=_END,
        pad_token=_END,
        chat_template=PLAIN_TEMPLATE,
    )


def write(folder: Path, settings: dict[str, Any]) -> None:
    kind = getattr(transformers, settings.pop("_target_").removeprefix("transformers."))
    tokenizer = _tokenizer(settings["vocab_size"])
    ends = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "use_cache": True}
    torch.manual_seed(0)
    # A CPU takes minutes to draw billions of numbers.
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = transformers.AutoModelForCausalLM.from_config(
            kind(**settings | ends), dtype=torch.bfloat16
        )
    part = folder.with_name(f".{folder.name}.part")
    model.save_pretrained(part)
    tokenizer.save_pretrained(part)
    part.rename(folder)


if __name__ == "__main__":
    write(Path(sys.argv[1]), json.loads(sys.argv[2]))
