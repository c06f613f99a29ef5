"""References and examples that the tests of jagged tensors share."""

import torch

from benchmarks.dense_inputs import jagged_arguments

from .contract import Example
from .samples import whole


def rows_at(offsets, max_lengths):
    """The jagged row at each place of the dense tensor, or -1."""
    places = torch.arange(len(offsets[0]) - 1)
    for level, longest in zip(offsets, max_lengths, strict=True):
        start, end = level[places][..., None], level[places + 1][..., None]
        entries = start + torch.arange(longest)
        places = torch.where((places >= 0)[..., None] & (entries < end), entries, -1)
    return places


def pad(values, offsets, max_lengths, padding=0):
    extended = torch.cat([values, values.new_full((1, *values.shape[1:]), padding)])
    return extended[rows_at(offsets, max_lengths)]


def unpad(dense, offsets, rows):
    places = rows_at(offsets, dense.shape[1 : len(offsets) + 1])
    zeros = dense.new_zeros(rows, *dense.shape[len(offsets) + 1 :])
    return zeros.index_put((places[places >= 0],), dense[places >= 0])


def jagged_example(name, reference, positions, dimensions=1, longest=9, **options):
    """Lists have up to 12 entries."""

    def make(size):
        lengths = [torch.randint(13, (size,))]
        if dimensions == 2:
            lengths.append(torch.randint(13, (int(lengths[0].sum()),)))
        return jagged_arguments(name, lengths, [longest] * dimensions, 4, whole)

    variant = "nested" * (dimensions > 1)
    return Example(name, make, positions, variant, reference, too_many=2**32, **options)
