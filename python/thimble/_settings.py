"""The C library's options of a build, by name and text."""

from __future__ import annotations

from ctypes import c_char_p
from typing import Iterable, Tuple

from . import _abi
from ._library import builder, call, create, from_text, to_text

Setting = Tuple[str, str]


class Settings:
    def __init__(self, pairs: Iterable[Setting] = ()) -> None:
        library = builder()
        self.handle = create(
            library.thimble_settings_create, destroy=library.thimble_settings_destroy
        )
        for name, text in pairs:
            call(library.thimble_settings_set, self.handle, from_text(name), from_text(text))

    def pairs(self) -> list[Setting]:
        """All that was set, in a form that can be sent to the builder's process."""
        pairs: list[Setting] = []
        name, text = c_char_p(), c_char_p()
        while builder().thimble_settings_get(self.handle, len(pairs), name, text):
            pairs.append((to_text(name.value), to_text(text.value)))
        return pairs

    def build_options(self) -> _abi.BuildOptions:
        """It points into the settings, so keep those while it is in use."""
        return builder().thimble_settings_build_options(self.handle)
