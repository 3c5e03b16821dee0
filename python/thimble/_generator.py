"""Text from a language model's export."""

from __future__ import annotations

import functools
import itertools
import os
import threading
from typing import Any, Collection, Iterator, Mapping, Sequence

import numpy as np

from ._decoder import Decoder, Sampling
from ._encoder import Encoder
from ._engine import Engine
from ._errors import ArgumentError, IndexRangeError, StateFullError
from ._export import Export
from ._library import FilePath, to_int
from ._loading import is_engine, load
from ._memory import Memory, sum_memory
from ._text import Messages, Text

_IDS_BEFORE_TEXT = 8  # enough of a prompt to hold its last character


def _is_chat(prompt: Any) -> bool:
    return isinstance(prompt, Sequence) and len(prompt) > 0 and isinstance(prompt[0], Mapping)


def _to_ids(prompt: Any) -> list[int]:
    try:
        ids = np.asarray(prompt)
    except ValueError:
        ids = np.asarray(None)
    if (
        ids.shape[:-1] not in ((), (1,))
        or ids.ndim == 0
        or (ids.size and ids.dtype.kind not in "iu")
    ):
        raise ArgumentError("a prompt is text, a list of messages, or one sequence of token ids")
    return ids.ravel().tolist()


class Generator:
    """Generates from a language model that optimum or onnxruntime-genai's builder has exported.

    Args:
        folder: The export's folder; or its decoder's file, or an engine that was built from that.
        context: The most tokens in the cache, or the model's own limit if that is lower.
        options: Those of `thimble.load`.
    """

    context: int
    engines: tuple[Engine, ...]
    """The decoder's comes last."""
    stop_ids: tuple[int, ...]
    """The tokens that end a text, as the export lists them."""

    def __init__(self, folder: FilePath, context: int = 2048, **options: Any) -> None:
        self._export = export = Export(folder)
        context = to_int(context, "context")
        context = min(context, export.most_positions() or context)
        self._encoder = Encoder(export, context, options) if export.encoder else None
        if not is_engine(str(export.decoder)):
            options = {**options, "generate": True, "context": context}
            options.update(self._encoder.decoder_options if self._encoder else {})
            options["piece"] = options.get("piece") or (1 if export.takes_one_token else None)
        engine = load(export.decoder, **options)
        self._decoder: Decoder | None = Decoder(engine)
        self.engines = (*(self._encoder.engines if self._encoder else ()), engine)
        capacities = [state.shape[state.axis] for state in engine.states if state.axis is not None]
        self.context = min(capacities, default=context)
        self._has_capacity = any(state.is_appended for state in engine.states)
        self.stop_ids = tuple(export.token_ids("eos_token_id"))
        self._turn = threading.Lock()
        self._process = os.getpid()
        self._call = 0
        self._cached: list[int] = []  # the start of the cache, as far as whole pieces gave it

    def generate(
        self,
        prompt: str | Messages | Sequence[int] | np.ndarray,
        max_tokens: int | None = None,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop_ids: Collection[int] | None = None,
        inputs: Mapping[str, Any] | None = None,
    ) -> Iterator[Any]:
        """Yields what follows the prompt: ids for ids, and pieces of text for text or messages.

        It takes the likeliest token, unless it is given a temperature, a top-k or a top-p. Each
        call stands alone, and ends any earlier one.

        Args:
            max_tokens: Without it, only a stop token or StateFullError ends the text.
            seed: Makes sampling repeatable.
            stop_ids: In place of the generator's own. The one that is met is the last id yielded.
            inputs: The model's other inputs by name, such as an encoder's features of speech.
        """
        sampling = Sampling.of(temperature, top_k, top_p, seed)
        count = None if max_tokens is None else to_int(max_tokens, "max_tokens")
        stops = frozenset(self.stop_ids if stop_ids is None else stop_ids)
        is_text = isinstance(prompt, str) or _is_chat(prompt)
        ids = self.encode(prompt) if is_text else _to_ids(prompt)
        ids, inputs = self._divide(ids, inputs or {})
        self._call += 1
        tokens = itertools.islice(self._tokens(self._call, ids, inputs, sampling, stops), count)
        return self._text.decode(tokens, ids[-_IDS_BEFORE_TEXT:]) if is_text else tokens

    def encode(self, prompt: Any) -> list[int]:
        """The ids of a text, or of messages in the model's chat template."""
        if not isinstance(prompt, str):
            return self._text.encode(self._text.render(prompt), as_it_is=True)
        # A tokenizer frames a whole text, and what an encoder's decoder gets is only a beginning.
        is_beginning = self._encoder is not None and not self._encoder.takes_tokens
        return self._text.encode(prompt, as_it_is=is_beginning)

    @property
    def logits(self) -> np.ndarray:
        """Those from which the last token was picked."""
        with self._turn:
            return self._open().logits()

    @property
    def length(self) -> int:
        """The tokens in the cache. The last one that was yielded is not among them yet."""
        with self._turn:
            return self._open().context.state_length()

    @property
    def memory(self) -> Memory:
        """The most that all the engines take, with a full cache."""
        decoder = self.engines[-1]
        return sum_memory(
            [decoder.memory, *(self._encoder.memory(decoder) if self._encoder else ())]
        )

    def close(self) -> None:
        """Frees the engines and the cache."""
        with self._turn:
            self._decoder = None
            for engine in self.engines:
                engine.close()

    def __enter__(self) -> Generator:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @functools.cached_property
    def _text(self) -> Text:
        return Text(self._export)

    def _open(self) -> Decoder:
        if self._decoder is None:
            raise ArgumentError("the generator is closed")
        if self._process != os.getpid():
            raise ArgumentError("a generator does not survive a fork; create one in this process")
        return self._decoder

    def _divide(
        self, ids: list[int], inputs: Mapping[str, Any]
    ) -> tuple[list[int], Mapping[str, Any]]:
        """Gives the decoder's own prompt, and the other inputs."""
        if self._encoder and self._encoder.takes_tokens:
            inputs, ids = {**inputs, "input_ids": [self._checked(ids)]}, []
        start = self._export.token_ids("decoder_start_token_id") if self._encoder else []
        return self._checked(ids if set(start) <= set(ids) else start + ids), inputs

    def _checked(self, ids: list[int]) -> list[int]:
        if not ids:
            raise ArgumentError("the prompt is empty")
        if self._has_capacity and len(ids) > self.context:
            raise StateFullError(
                f"the prompt has {len(ids)} tokens, but the context holds {self.context}; "
                "shorten it, or raise `context`"
            )
        # A model may count a negative id from the end, and an id must fit the input's type.
        wrong = min(ids) if min(ids) < 0 else max(ids)
        if not 0 <= wrong < 2**31:
            raise IndexRangeError(f"{wrong} is no token's id")
        return ids

    def _tokens(
        self,
        call: int,
        ids: list[int],
        inputs: Mapping[str, Any],
        sampling: Sampling,
        stops: frozenset[int],
    ) -> Iterator[int]:
        with self._turn:
            token = self._read_prompt(self._in_call(call), ids, inputs, sampling)
        yield token
        while token not in stops:
            with self._turn:
                token = self._in_call(call).pick_after((token,))
            yield token

    def _in_call(self, call: int) -> Decoder:
        if call != self._call:
            raise ArgumentError("a later call of `generate` has taken over the cache")
        return self._open()

    def _read_prompt(
        self, decoder: Decoder, ids: list[int], inputs: Mapping[str, Any], sampling: Sampling
    ) -> int:
        piece = decoder.piece
        last = (len(ids) - 1) // piece * piece
        # Only whole pieces are used again, so the bits are those that a new generator would give.
        kept = 0
        while kept < last and ids[kept : kept + piece] == self._cached[kept : kept + piece]:
            kept += piece
        self._cached = []
        if kept:
            decoder.context.rewind_states(kept)
        else:
            decoder.context.reset_states()

        decoder.forget_inputs()
        if self._encoder:
            results = self._encoder.run(inputs)
            inputs = {k.name: results[k.name] for k in decoder.other_inputs if k.name in results}
        decoder.begin(sampling, inputs)
        for first in range(kept, last, piece):
            decoder.read(ids[first : first + piece])
        token = decoder.pick_after(ids[last:])
        self._cached = ids[:last] if decoder.can_rewind and not inputs else []
        return token
