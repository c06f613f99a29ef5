"""`python -m benchmarks.nvidia` fills build/nvidia, to be copied to a GPU host without icpx."""

from . import build

build()
