"""Runs a program with Thimble as its `tensorrt` module."""

from .._stand_in import run_program
from . import install

run_program("tensorrt", install)
