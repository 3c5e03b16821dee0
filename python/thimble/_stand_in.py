"""Puts a layer in the place of the package whose interface it has, for programs left unedited."""

from __future__ import annotations

import os
import runpy
import sys
from typing import Callable


def stand_in_for(name: str, title: str) -> None:
    """From now on, `import NAME` gives thimble.NAME, with the submodules that it has imported."""
    own_name = f"thimble.{name}"
    layer = sys.modules[own_name]
    if sys.modules.get(name) is layer:
        return
    if name in sys.modules:
        raise ImportError(f"{title} is imported already. Call install() before anything does that")
    for each, module in list(sys.modules.items()):
        if each == own_name or each.startswith(own_name + "."):
            sys.modules[name + each[len(own_name) :]] = module
    # That folder answers importlib.metadata, and the imports of multiprocessing's new processes.
    sys.path.insert(1, os.path.join(os.path.dirname(layer.__file__ or ""), "_site"))


def run_program(name: str, install: Callable[[], None]) -> None:
    """What `python -m thimble.NAME` does."""
    del sys.argv[0]
    is_module = len(sys.argv) > 1 and sys.argv[0] == "-m"
    if not is_module and not (sys.argv and os.path.isfile(sys.argv[0])):
        sys.exit(f"usage: python -m thimble.{name} (PROGRAM.py | -m MODULE) [ARGUMENT...]")
    install()
    if is_module:
        del sys.argv[0]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
        runpy.run_path(sys.argv[0], run_name="__main__")
