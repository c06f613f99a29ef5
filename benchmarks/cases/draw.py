"""Random sizes, widths, skews and dtypes, for cases that nobody has tuned."""

import math
import random

import torch

_FEWEST, _MOST = 1 << 12, 1 << 26  # elements in a case's largest tensor


class Draw(random.Random):
    """`scale` multiplies the count that makes up a case's size, and changes nothing else."""

    def __init__(self, seed: int, scale: float = 1) -> None:
        super().__init__(seed)
        self.scale = scale

    def between(self, low: int, high: int) -> int:
        """Each order of magnitude is as likely as another."""
        return int(math.exp(self.uniform(math.log(low), math.log(high + 1))))

    def count(self, each: float, most: int = _MOST) -> int:
        """How many things of `each` elements."""
        count = max(round(self.between(_FEWEST, most) / max(each, 1)), 1)
        return math.ceil(self.scale * count)

    def width(self, multiple: int = 1, most: int = 1024) -> int:
        """Half are powers of two."""
        width = self.between(1, most // multiple)
        return multiple * self.choice([width, 1 << width.bit_length() - 1])

    def lengths(self, longest_mean: int = 300) -> tuple[str, int]:
        return self.choice(["fixed", "uniform", "skewed"]), self.between(1, longest_mean)

    def floats(self) -> torch.dtype:
        return self.choice([torch.float32, torch.float16, torch.bfloat16])

    def integers(self) -> torch.dtype:
        return self.choice([torch.int32, torch.int64])

    def flag(self) -> bool:
        return self.random() < 0.5
