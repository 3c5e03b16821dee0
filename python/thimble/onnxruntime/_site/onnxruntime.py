"""`import onnxruntime` finds this in a process that has inherited the search path of install()."""

import sys

from thimble.onnxruntime import install

del sys.modules[__name__]
install()
