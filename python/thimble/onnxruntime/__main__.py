"""Runs a program with Thimble as its `onnxruntime` module."""

from .._stand_in import run_program
from . import install

run_program("onnxruntime", install)
