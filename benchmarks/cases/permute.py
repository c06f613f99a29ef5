"""Inverting and expanding permutations, and reordering a batch of ads."""

from collections.abc import Iterator
from functools import partial

import torch

from .. import inputs
from ..inputs import Arguments
from .case import Case, suffix
from .draw import Draw


def invert(size: int, run: int = 1, dtype: torch.dtype = torch.int32) -> Case:
    """A random permutation of runs of consecutive positions."""

    def arguments(device: str) -> Arguments:
        starts = torch.randperm(size // run, dtype=dtype, device=device)[:, None] * run
        return ((starts + torch.arange(run, dtype=dtype, device=device)).flatten(),)

    runs = f" runs of {run}" if run > 1 else ""
    return Case("invert_permute", f"n={size}{runs}{suffix(dtype, torch.int32)}", arguments)


def expand(count: int, distribution: str, mean: float, dtype: torch.dtype = torch.int32) -> Case:
    def arguments(device: str) -> Arguments:
        return inputs.expand_arguments(
            inputs.draw_lengths(count, distribution, mean, device).to(dtype)
        )

    label = f"{count} x {distribution} {mean}{suffix(dtype, torch.int32)}"
    return Case("expand_into_jagged_permute", label, arguments)


def reorder(
    requests: int,
    tables: int,
    mean_ads: int,
    distribution: str,
    mean: float,
    broadcast: bool = False,
    ads_distribution: str = "fixed",
    dtype: torch.dtype = torch.int64,
) -> Iterator[Case]:
    def arguments(of_indices: bool, device: str) -> Arguments:
        ads = inputs.draw_lengths(requests, ads_distribution, mean_ads, device)
        lists = tables * (requests if broadcast else int(ads.sum()))
        lengths = inputs.draw_lengths(lists, distribution, mean, device)
        if of_indices:
            return inputs.reorder_indices_arguments(lengths, ads, tables, broadcast, dtype)
        return inputs.reorder_lengths_arguments(lengths, ads, broadcast)

    ads_label = mean_ads if ads_distribution == "fixed" else f"{ads_distribution}({mean_ads})"
    label = (
        f"B={requests} T={tables} A={ads_label} {distribution} {mean}" + " broadcast" * broadcast
    )
    yield Case("reorder_batched_ad_lengths", label, partial(arguments, False))
    label += suffix(dtype, torch.int64)
    yield Case("reorder_batched_ad_indices", label, partial(arguments, True))


def sequences(requests: int, tables: int, ads: int, mean: int, width: int) -> Case:
    def arguments(device: str) -> Arguments:
        lengths = inputs.draw_lengths(requests * tables * ads, "uniform", mean, device)
        return inputs.sequence_arguments(lengths, lengths.new_full((requests,), ads), tables, width)

    label = f"B={requests} T={tables} A={ads} uniform {mean} D={width}"
    return Case("reorder_batched_sequence_embeddings", label, arguments)


SUITES = {
    "baseline": [
        invert(1000),
        invert(1 << 20),
        invert(1 << 24),
        expand(64, "fixed", 512),
        expand(128, "fixed", 131072),
        expand(4096, "fixed", 4096),
        expand(4096, "skewed", 4096),
        expand(1 << 22, "uniform", 4),
        *reorder(64, 64, 16, "fixed", 8),
        *reorder(64, 64, 16, "fixed", 64),
        *reorder(256, 256, 32, "skewed", 8),
        *reorder(4, 64, 1024, "uniform", 64),
        *reorder(1024, 512, 2, "uniform", 4),
        *reorder(1, 256, 1024, "uniform", 32, broadcast=True),
        *reorder(32, 256, 64, "skewed", 32, broadcast=True),
        *reorder(256, 128, 32, "uniform", 16, broadcast=True),
    ],
    "others": [sequences(8, 4, 4, 4, 32), sequences(64, 32, 16, 16, 128)],
    "varied": [
        invert(70001),
        invert(5_000_000, dtype=torch.int64),
        invert(24_000_000, run=1000),
        invert(24_000_000, run=6),
        invert(60_000_000, run=20),
        invert(100_000_000),
        expand(26, "uniform", 100),
        expand(1000, "uniform", 200),
        expand(3000, "skewed", 90, torch.int64),
        expand(100_000, "uniform", 150, torch.int64),
        expand(3_000_000, "skewed", 0.3),
        expand(20_000, "uniform", 9000),
        *reorder(3, 10, 7, "uniform", 3),
        *reorder(50, 70, 12, "uniform", 9, ads_distribution="uniform"),
        *reorder(200, 100, 40, "uniform", 20, ads_distribution="skewed", dtype=torch.int32),
        *reorder(500, 90, 100, "uniform", 6, ads_distribution="uniform", dtype=torch.bfloat16),
        *reorder(1, 40, 100, "uniform", 10, broadcast=True),
        *reorder(20, 50, 30, "uniform", 11, broadcast=True, ads_distribution="uniform"),
        *reorder(900, 333, 50, "uniform", 2, broadcast=True, dtype=torch.int32),
    ],
}


def drawn(draw: Draw) -> Iterator[Case]:
    yield invert(draw.count(1), dtype=draw.integers())
    distribution, mean = draw.lengths(10_000)
    yield expand(draw.count(max(mean, 2)), distribution, mean, draw.integers())
    for broadcast in False, True:
        tables, ads, lengths = draw.between(1, 200), draw.between(1, 200), draw.lengths(50)
        requests = draw.count(tables * ads * lengths[1])
        yield from reorder(requests, tables, ads, *lengths, broadcast, dtype=draw.integers())
    tables, ads, mean, width = (draw.between(1, most) for most in (20, 20, 20, 256))
    yield sequences(draw.count(tables * ads * mean * width), tables, ads, mean, width)
