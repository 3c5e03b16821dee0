from ._programs import thimble

thimble()
