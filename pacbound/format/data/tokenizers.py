"""From text to tokens: UTF-8 bytes, or a tokenizer that the caller names."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pacbound.format.support.errors import users_code
from pacbound.format.support.libraries import require

BYTES = "bytes"
# The hub keeps these under their makers' names.
MOVED = {"gpt2": "openai-community/gpt2", "distilgpt2": "distilbert/distilgpt2"}


@dataclass(frozen=True)
class Tokenizer:
    sha256: str
    # Of each token. One that begins a word begins with a space.
    spellings: tuple[str, ...]
    encode: Callable[[list[str]], Sequence[Sequence[int]]]


@functools.cache
def open_tokenizer(name: str) -> Tokenizer:
    """`name` is bytes, a model on the hub, a folder with a tokenizer.json, or such a file."""
    if name == BYTES:
        return Tokenizer(
            BYTES, tuple(map(chr, range(256))), lambda texts: [list(text.encode(errors="replace")) for text in texts]
        )
    with users_code(f"Loading the tokenizer {name}"):
        content = _file(name.removeprefix("hf:")).read_bytes()
        own = require("tokenizers", "hf").Tokenizer.from_buffer(content)
    own.no_padding()
    own.no_truncation()
    spellings = [own.id_to_token(token) or "" for token in range(max(own.get_vocab().values()) + 1)]
    return Tokenizer(
        hashlib.sha256(content).hexdigest(),
        tuple(each.translate({0x120: " ", 0x2581: " ", 0x10A: "\n"}) for each in spellings),
        lambda texts: [each.ids for each in own.encode_batch_fast(texts, add_special_tokens=False)],
    )


def _file(place: str) -> Path:
    if (path := Path(place)).exists():
        return path / "tokenizer.json" if path.is_dir() else path
    repository, _, revision = place.partition("@")
    fetch = require("huggingface_hub", "hf").hf_hub_download
    return Path(fetch(MOVED.get(repository, repository), "tokenizer.json", revision=revision or None))
