"""Makes the arrays for outputs whose sizes a run has to find out first."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Generator, Iterator, Tuple

from . import _abi
from ._ports import Shape, to_shape
from ._views import View

NewBuffer = Callable[[int, Shape], Tuple[Any, View]]


class LateOutputs:
    """Serves one run. As in _interrupts.py, a generator catches even a signal's exception."""

    def __init__(self, new_buffer: NewBuffer) -> None:
        self.made: dict[int, tuple[Any, View]] = {}
        self._raised: list[BaseException] = []
        answers = _answer(new_buffer, self.made, self._raised)
        next(answers)
        self._allocate = _abi.AllocateOutput(answers.send)

    def allocator(self, location: int) -> _abi.OutputAllocator:
        return _abi.OutputAllocator(self._allocate, None, location)

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """What went wrong in making an array takes the place of the run's own error."""
        try:
            yield
        finally:
            if self._raised:
                raise self._raised.pop() from None


def _answer(
    new_buffer: NewBuffer, made: dict[int, tuple[Any, View]], raised: list[BaseException]
) -> Generator[int | None, Any, None]:
    try:
        request = yield None
        while True:
            index = request.contents.output
            made[index] = new_buffer(index, to_shape(request.contents.shape))
            request = yield made[index][1].address
    except GeneratorExit:
        raise
    except BaseException as error:
        raised.append(error)
    while True:
        yield None
