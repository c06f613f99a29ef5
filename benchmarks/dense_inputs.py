"""Valid arguments for the jagged-dense, pooled and quantizing operators."""

from collections.abc import Callable

import torch
from torch import Tensor

from .inputs import Arguments, offsets_of

Draw = Callable[..., Tensor]  # takes a shape


def jagged_arguments(
    operator: str, lengths: list[Tensor], max_lengths: list[int], width: int, draw: Draw
) -> Arguments:
    """`lengths` has a tensor for each jagged dimension. Weighted sums have two heads."""
    offsets = list(map(offsets_of, lengths))
    batch, rows, longest = len(lengths[0]), int(lengths[-1].sum()), max_lengths[0]
    heads = 2 if batch else 1

    def jagged() -> Tensor:
        return draw(rows, width)

    def dense() -> Tensor:
        return draw(batch, *max_lengths, width)

    def weighted() -> Arguments:
        return draw(heads * batch, longest), draw(rows, heads * width), offsets[0]

    def stacked(values: Tensor) -> Arguments:
        keys = 4 if batch % 4 == 0 else 1
        by_key = lengths[0].view(keys, batch // keys)
        return values, by_key, offsets_of(by_key.sum(1)).tolist(), [longest] * keys, 7

    makers: dict[str, Callable[[], Arguments]] = {
        "jagged_to_padded_dense": lambda: (jagged(), offsets, max_lengths, 0.5),
        "jagged_to_padded_dense_backward": lambda: (dense(), offsets, rows),
        "jagged_1d_to_dense": lambda: (draw(rows), offsets[0], longest, 7),
        "jagged_2d_to_dense": lambda: (jagged(), offsets[0], longest),
        "dense_to_jagged": lambda: (dense(), offsets, rows),
        "jagged_dense_elementwise_add": lambda: (jagged(), offsets, dense()),
        "jagged_dense_dense_elementwise_add": lambda: (jagged(), offsets, dense(), dense()),
        "jagged_dense_elementwise_mul": lambda: (jagged(), offsets, dense()),
        "jagged_dense_elementwise_mul_backward": lambda: (jagged(), offsets, dense(), jagged()),
        "stacked_jagged_1d_to_dense": lambda: stacked(draw(rows)),
        "stacked_jagged_2d_to_dense": lambda: stacked(jagged()),
        "pack_segments": lambda: (jagged(), lengths[0], longest),
        "pack_segments_v2": lambda: (jagged(), lengths[0], longest, True, True),
        "pack_segments_backward": lambda: (dense(), lengths[0], rows, longest),
        "jagged_dense_bmm": lambda: (jagged(), offsets[0], draw(batch, width, width), longest),
        "jagged_jagged_bmm": lambda: (jagged(), jagged(), offsets[0], longest),
        "jagged_softmax": lambda: (jagged(), offsets[0], longest),
        "jagged_softmax_backward": lambda: (jagged(), jagged(), offsets[0], longest),
        "batched_dense_vec_jagged_2d_mul": weighted,
        "batched_dense_vec_jagged_2d_mul_backward": lambda: (
            draw(heads * batch, width),
            *weighted(),
        ),
    }
    return makers[operator.removesuffix("_forward").removesuffix("_jagged_output")]()


def permute_pooled_arguments(pooled: Tensor, widths: list[int], permute: list[int]) -> Arguments:
    sizes, order = (torch.tensor(each, device=pooled.device).long() for each in (widths, permute))
    return pooled, offsets_of(sizes), order, offsets_of(sizes[order]), order.argsort()


def regroup_arguments(widths: list[int], order: list[int], rows: int, draw: Draw) -> Arguments:
    """Features are dealt in turn to three tensors, and in `order` to two groups."""
    lengths = [widths[first::3] for first in range(3)]
    keys = [list(map(str, range(first, len(widths), 3))) for first in range(3)]
    groups = [list(map(str, order[first::2])) for first in range(2)]
    return [draw(rows, sum(each)) for each in lengths], keys, lengths, groups


def quantized_rows(rows: int, code_bytes: int, parameters: torch.dtype, device: str) -> Tensor:
    codes = torch.randint(256, (rows, code_bytes), dtype=torch.uint8, device=device)
    scale_and_bias = (torch.rand(rows, 2, device=device) + 0.5).to(parameters)
    return torch.cat([codes, scale_and_bias.view(torch.uint8)], 1)


def quantize_arguments(
    operator: str, rows: int, width: int, dtype: torch.dtype, device: str, bits: int = 4
) -> Arguments:
    """`dtype` is that of the floating-point side, where the operator leaves it open."""
    if operator.startswith(("Float", "Half")):
        values = torch.randn(rows, width, dtype=dtype, device=device)
        rest = {"NBit": (bits,), "FP8Rowwise": (True,), "HFP8": (4, 7, 480.0)}
        return values, *next((each for part, each in rest.items() if part in operator), ())
    if operator.startswith("Bfloat16"):
        return (torch.randn(rows, width, dtype=torch.bfloat16, device=device),)
    if operator.startswith("HFP8"):
        return torch.randint(256, (rows, width), dtype=torch.uint8, device=device), 4, 7

    sparse_type = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 5}[dtype]
    chosen = (sparse_type,) * operator.endswith("OrHalf")
    if "NBit" in operator:
        return quantized_rows(rows, width * bits // 8, torch.float16, device), bits, *chosen
    quantized = quantized_rows(rows, width, torch.float32, device)
    return (quantized, True, sparse_type) if "FP8" in operator else (quantized, *chosen)
