"""Runs a program with Thimble as its `tensorrt` module."""

import os
import runpy
import sys

from . import install

if len(sys.argv) < 2 or not os.path.isfile(sys.argv[1]):
    sys.exit("usage: python -m thimble.tensorrt PROGRAM.py [ARGUMENT...]")
install()
del sys.argv[0]
sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
