"""Between text and token ids, through `tokenizers` and Jinja."""

from __future__ import annotations

import datetime
import functools
import importlib
from typing import Any, Iterable, Iterator, Mapping, NoReturn, Sequence

from ._errors import ArgumentError, FileError, UnsupportedError
from ._export import Export

Messages = Sequence[Mapping[str, Any]]
"""Each has a "role" and its "content"."""


def _extra(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UnsupportedError(
            f'text needs {module}: `pip install "thimble[text]"`, or give token ids'
        ) from None


def _refuse(message: str) -> NoReturn:
    raise ArgumentError(f"the model's chat template refuses these messages: {message}")


class Text:
    def __init__(self, export: Export) -> None:
        path = export.find("tokenizer.json")
        if path is None:
            raise FileError(f"there is no tokenizer.json for {export.decoder}; give token ids")
        self._export = export
        self._tokenizer = _extra("tokenizers").Tokenizer.from_file(str(path))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    def encode(self, text: str, *, as_it_is: bool) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=not as_it_is).ids

    def decode(self, ids: Iterable[int], before: Sequence[int]) -> Iterator[str]:
        """Yields whole characters. Whether a space comes first depends on the ids `before`."""
        stream = _extra("tokenizers").decoders.DecodeStream(list(before), skip_special_tokens=True)
        return filter(None, (stream.step(self._tokenizer, token) for token in ids))

    def render(self, messages: Messages) -> str:
        return self._template.render(messages=messages, add_generation_prompt=True)

    @functools.cached_property
    def _template(self) -> Any:
        config = self._export.settings("tokenizer_config.json")
        path = self._export.find("chat_template.jinja")
        source = path.read_text(encoding="utf-8") if path else config.get("chat_template")
        if isinstance(source, list):
            source = {each["name"]: each["template"] for each in source}.get("default")
        if not source:
            raise UnsupportedError("the model has no chat template; give the prompt as text")
        # A template comes with the model, so it is not trusted.
        environment = _extra("jinja2.sandbox").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        names: dict[str, Any] = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in config.items()
            if name.endswith("_token") and isinstance(token, (str, dict))
        }
        names["raise_exception"] = _refuse
        names["strftime_now"] = lambda layout: datetime.datetime.now().strftime(layout)
        return environment.from_string(source, names)
