"""A sentence embedding model in ONNX, from Hugging Face or from a folder."""

from __future__ import annotations

import os
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from toolreg.errors import ToolConfigError, clip, describe, needing

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

#: Small models are trained on no more tokens than this, less the two that mark start and end.
_WINDOW = 254


def is_installed() -> bool:
    """Whether the extra `embeddings` is there, without the cost of importing it."""
    return all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))


def libraries() -> tuple[Any, Any, Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read on import.
    with needing("embeddings", "Search by meaning, without an embedding_function,"):
        import numpy
        import onnxruntime  # type: ignore[import-untyped]
        import tokenizers
    return numpy, onnxruntime, tokenizers


class Model:
    """An embedding function: the mean over a text's tokens. It may be shared between threads."""

    def __init__(self, name: str) -> None:
        self._numpy, onnxruntime, tokenizers = libraries()
        options = onnxruntime.SessionOptions()
        # Threads that spin while they wait starve each other on a busy machine.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            tokenizer, weights = _files(name)
            self._tokenizer = tokenizers.Tokenizer.from_file(tokenizer).compile()
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        except Exception as error:  # The three libraries share no narrower type.
            raise ToolConfigError(
                f"Cannot load the embedding model {name!r}: {clip(describe(error), 300)}\nName a "
                "Hugging Face model or a folder that holds tokenizer.json and onnx/model.onnx."
            ) from error
        self._inputs = [given.name for given in self._session.get_inputs()]

    def __call__(self, texts: list[str]) -> list[list[float]]:
        return [self._embed(text).tolist() for text in texts]

    def _embed(self, text: str) -> Any:
        """A long text is read window by window, since cutting it would hide its end."""
        ids = self._tokenizer.encode(text, padding=None, truncation=None).ids
        start, body, end = ids[:1], ids[1:-1], ids[-1:]
        windows = (body[at : at + _WINDOW] for at in range(0, len(body) or 1, _WINDOW))
        return sum(self._sum_over(start + window + end) for window in windows)

    def _sum_over(self, window: list[int]) -> Any:
        ids = self._numpy.array([window], dtype="int64")
        known = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        states = self._session.run(None, {name: known[name] for name in self._inputs})[0]
        return states.reshape(-1, states.shape[-1]).sum(axis=0)


load_model = lru_cache(maxsize=2)(Model)


def _files(name: str) -> list[str]:
    """The paths of the tokenizer and the weights."""
    folder = Path(name).expanduser()
    if folder.is_dir() or folder.is_absolute() or name.startswith("."):
        weights = "model.onnx" if (folder / "model.onnx").exists() else "onnx/model.onnx"
        return [str(folder / "tokenizer.json"), str(folder / weights)]
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    files = []
    for file in ("tokenizer.json", "onnx/model.onnx"):
        cached = try_to_load_from_cache(name, file)  # Then a start asks the network nothing.
        files.append(cached if isinstance(cached, str) else hf_hub_download(name, file))
    return files
