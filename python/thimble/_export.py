"""The folder that optimum or onnxruntime-genai's builder writes: its models and its settings."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from ._errors import FileError
from ._library import FilePath

_MERGED, _WITH_PAST = "decoder_model_merged", "decoder_with_past_model"
_DECODERS = ("model.onnx", f"{_MERGED}.onnx", f"{_WITH_PAST}.onnx")


class Export:
    """`path` is the folder, or the decoder's file where the folder has several."""

    def __init__(self, path: FilePath) -> None:
        given = Path(os.fsdecode(path))
        folder = given.parent if given.is_file() else given
        # On a model hub, the models are in onnx/ and the rest is above it.
        self._folders = [folder, folder.parent if folder.name == "onnx" else folder / "onnx"]
        genai = self.settings("genai_config.json").get("model", {})
        self._config = {
            **self.settings("config.json"),
            **genai,
            **{k: v for k, v in self.settings("generation_config.json").items() if v is not None},
        }
        names = [genai["decoder"]["filename"]] if "decoder" in genai else _DECODERS
        decoder = given if given.is_file() else self.find(*names)
        if decoder is None:
            raise FileError(f"{given} is no folder that has {' or '.join(names)}")
        self.decoder = decoder
        self.is_merged = decoder.name.startswith(_MERGED)
        # The graph that takes a past was traced with one token, and may have no causal mask.
        self.takes_one_token = self.is_merged or decoder.name.startswith(_WITH_PAST)

        encoder = self._sibling("encoder_model")
        self.encoder = encoder if self.takes_one_token and encoder.is_file() else None
        self.first_decoder = decoder if self.is_merged else self._sibling("decoder_model")

    def find(self, *names: str) -> Path | None:
        paths = (folder / name for name in names for folder in self._folders)
        return next((path for path in paths if path.is_file()), None)

    def settings(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        path = self.find(name)
        try:
            return json.loads(path.read_bytes()) if path else {}
        except ValueError as error:
            raise FileError(f"{path} is not JSON: {error}") from None

    def token_ids(self, name: str) -> list[int]:
        ids = self._config.get(name)
        return [ids] if isinstance(ids, int) else list(ids or ())

    def most_positions(self) -> int | None:
        names = ["context_length", "max_position_embeddings", "max_target_positions"]
        names += [] if self.encoder else ["n_positions"]
        return next((self._config[name] for name in names if self._config.get(name)), None)

    def _sibling(self, stem: str) -> Path:
        """With the decoder's suffix, such as "_fp16.onnx"."""
        name = self.decoder.name
        return self.decoder.with_name(name.replace(_MERGED if self.is_merged else _WITH_PAST, stem))
