"""Result shapes for tracing. Each function is named after its operator."""

from operator import mul

from torch import Tensor


def index_select_dim0(table: Tensor, indices: Tensor, *_: object) -> Tensor:
    return table.new_empty(indices.numel(), *table.shape[1:])


def group_index_select_dim0(tables: list[Tensor], indices: list[Tensor]) -> list[Tensor]:
    return list(map(index_select_dim0, tables, indices))


def _group_index_add_dim0(
    grads: list[Tensor], indices: list[Tensor], rows: list[int]
) -> list[Tensor]:
    return [grad.new_empty(size, *grad.shape[1:]) for grad, size in zip(grads, rows, strict=True)]


def batch_index_select_dim0(
    inputs: Tensor, indices: Tensor, counts: list[int], rows: list[int], widths: list[int], *_: bool
) -> Tensor:
    return inputs.new_empty(sum(map(mul, counts, widths)))


def _batch_index_add_dim0(
    grad: Tensor, indices: Tensor, counts: list[int], rows: list[int], widths: list[int], *_: bool
) -> Tensor:
    return grad.new_empty(sum(map(mul, rows, widths)))
