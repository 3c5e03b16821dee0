"""`import tensorrt` finds this in a process that has inherited the search path of install()."""

import sys

from thimble.tensorrt import install

del sys.modules[__name__]
install()
