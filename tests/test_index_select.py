"""Selects of dense rows, against torch's indexing and FBGEMM's CPU kernels."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import int32, tensor

import fbgemm_xpu_jit
from benchmarks import inputs
from benchmarks.cases.case import tensors_in

from .contract import Contract, Example, assert_same_gradients
from .device import DEVICE, EMULATED, assert_same, moved, run
from .samples import index_types, ints, number_types, whole

ops = torch.ops.fbgemm
ONE, GROUP, BATCH = "index_select_dim0", "group_index_select_dim0", "batch_index_select_dim0"


def one(table, indices, *_):
    """Through float64, so that the gradient is rounded once."""
    return table.double()[indices].to(table.dtype)


def group(tables, indices):
    return list(map(one, tables, indices))


def batch(values, indices, counts, rows, widths, side_by_side=False):
    parts = values.split([height * width for height, width in zip(rows, widths, strict=True)])
    selected = group(
        map(torch.Tensor.view, parts, zip(rows, widths, strict=True)), indices.split(counts)
    )
    return (
        torch.cat(selected, 1).flatten()
        if side_by_side
        else torch.cat([each.flatten() for each in selected])
    )


def group_arguments(size):
    return inputs.group_select_arguments([8, 4, 12], size, 2 * size, "cpu", torch.float32)


def for_gradients(reference):
    return {"reference": reference, "differentiable": True}


class TestContract(Contract):
    examples = (
        Example(
            ONE,
            lambda n: (torch.randn(n, 3, 2), torch.randperm(n) // 2),
            "indices",
            **for_gradients(one),
        ),
        Example(GROUP, group_arguments, "indices_group", **for_gradients(group)),
        Example(
            BATCH,
            lambda n: inputs.flattened(*group_arguments(n), False),
            "indices",
            **for_gradients(batch),
        ),
        Example(
            BATCH,
            lambda n: inputs.flattened(*group_arguments(n), True),
            "",
            "permuted",
            **for_gradients(batch),
        ),
    )


def assert_matches(name, reference, arguments):
    assert_same(run(name, *arguments), reference(*arguments))
    if tensors_in(arguments)[0].is_floating_point():
        assert_same_gradients(getattr(ops, name), reference, arguments)


# Around the rows that one work-group sorts out, and the count from which sums go in chunks.
shapes = st.tuples(
    st.sampled_from([1, 2, 33, 256, 257, 700]),
    st.sampled_from([0, 1, 3, 8, 24]),
    st.sampled_from([0, 1, 50, 300, 1100]),
)


@given(st.lists(shapes, min_size=1, max_size=4), number_types, index_types, st.booleans())
def test_every_variant(shapes, dtype, index_type, zipf):
    def indices_for(rows, count):
        return inputs.random_indices(count, rows, "cpu", zipf).to(index_type)

    tables = [whole(rows, width, dtype=dtype) for rows, width, _ in shapes]
    indices = [indices_for(rows, count) for rows, _, count in shapes]
    assert_matches(ONE, one, (tables[0], indices[0]))
    assert_matches(GROUP, group, (tables, indices))
    assert_matches(BATCH, batch, inputs.flattened(tables, indices, False))
    as_many = [indices_for(rows, shapes[0][2]) for rows, _, _ in shapes]
    assert_matches(BATCH, batch, inputs.flattened(tables, as_many, True))


@pytest.mark.parametrize(
    ("tables", "rows", "count"),
    [
        (70, 9, 20),
        (3, 100_000, 70),
        (3, 100_000, 1500),
        (2, 500, 20_000),
        (1, 300_000, 40),
        (2, 1000, 40_000),
        (1, 1, 40_000),
        (2, 5, 300_000),
        (1, 300_000, 9000),
        (3, 200_000, 40_000),
        (2, 5000, 30_000),
    ],
)
def test_many_tables_indices_or_rows(tables, rows, count):
    arguments = inputs.group_select_arguments(
        [8] * tables, rows, count, "cpu", torch.float16, zipf=True
    )
    assert_matches(GROUP, group, arguments)


@pytest.mark.parametrize("count", [40, 2000, 40_000])
@pytest.mark.parametrize("rows", [5, 200_000 if EMULATED else 1_500_000])  # dense, and sparse
def test_bad_values_are_reported_or_unused_by_a_gradient(count, rows):
    for bad in -1, rows, 2**32:
        indices = torch.zeros(count, dtype=torch.int64)
        indices[count // 2 :] = bad
        with pytest.raises(RuntimeError, match="_group_index_add_dim0: a call was given"):
            run("_group_index_add_dim0", [torch.ones(count, 4)] * 2, [indices] * 2, [rows] * 2)


def test_the_gradient_of_large_tables_of_which_some_have_no_index():
    indices = [tensor([9, 2_999_999, 9]), tensor([], dtype=torch.int64), tensor([4, 0])]
    tables = [whole(rows, 4) for rows in (3_000_000, 7, 5)]
    assert_matches(GROUP, group, (tables, indices))


def test_a_gradient_of_floats_is_accurate_and_repeatable():
    table = torch.randn(100, 16, device=DEVICE, requires_grad=True)
    indices, grad = inputs.random_indices(30_000, 100, "cpu", zipf=True), torch.randn(30_000, 16)
    selected = ops.index_select_dim0(table, moved(indices))
    first, again = (
        torch.autograd.grad(selected, table, moved(grad), retain_graph=True)[0].cpu()
        for _ in range(2)
    )
    expected = torch.zeros(100, 16, dtype=torch.float64).index_add(0, indices, grad.double())
    torch.testing.assert_close(first, expected.float(), rtol=1e-4, atol=1e-3)
    assert_same(again, first)


def test_a_frozen_table_and_an_unused_result():
    tables = [
        torch.ones(3, 2, device=DEVICE, requires_grad=wanted) for wanted in (False, True, True)
    ]
    ops.group_index_select_dim0(tables, [moved(ints(2, 2))] * 3)[1].sum().backward()
    assert tables[0].grad is None and not tables[2].grad.any()
    assert tables[1].grad.tolist() == [[0, 0], [0, 0], [2, 2]]


def test_changing_the_indices_before_the_gradient_is_an_error():
    table, indices = torch.ones(3, 2, device=DEVICE, requires_grad=True), moved(ints(2, 0))
    selected = ops.index_select_dim0(table, indices)
    indices.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        selected.sum().backward()


@pytest.mark.filterwarnings("ignore:.*an autograd kernel was not registered")
def test_compiled_cpu_code_keeps_fbgemms_gradient():
    table = torch.ones(3, 1, requires_grad=True)
    compiled = torch.compile(
        lambda: ops.index_select_dim0(table, tensor([2, 0, 2])).sum() + table.sum(),
        backend="aot_eager",
    )
    compiled().backward()
    assert table.grad.flatten().tolist() == [2, 1, 3]


def test_the_gradients_own_operators_are_not_listed():
    assert not [name for name in fbgemm_xpu_jit.operators() if name.startswith("_")]


TABLE = torch.ones(3, 2)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        (ONE, (tensor(1.0), ints(0)), "input to have at least 1 dimension"),
        (ONE, (TABLE[:0], ints(0)), "indices to be empty for a table without rows"),
        (ONE, (TABLE, ints(0)[None]), "indices to have 1 dimension, got 2"),
        (GROUP, ([TABLE], [ints(0)] * 2), "indices_group to have 1 tensors"),
        (
            GROUP,
            ([TABLE, TABLE.half()], [ints(0)] * 2),
            "input_group to have dtype Float, got Half",
        ),
        (
            BATCH,
            (TABLE, ints(0), [1], [3], [2, 2]),
            "input_rows and input_columns to have 1 entries",
        ),
        (BATCH, (TABLE, ints(0), [1], [4], [2]), "inputs to have 8 elements"),
        (BATCH, (TABLE, ints(0), [2], [3], [2]), "indices to have 2 elements"),
        (BATCH, (TABLE, ints(0), [1], [-3], [-2]), "input_rows and input_columns to be of size 0"),
        (
            BATCH,
            (TABLE, ints(0, 0, 0), [1, 2], [1, 2], [2, 2], True),
            "input_num_indices to be equal",
        ),
    ],
)
def test_refusals(name, arguments, message):
    with pytest.raises(RuntimeError, match=f"{name}: expected {message}"):
        run(name, *arguments)


@pytest.mark.large
def test_the_last_row_of_an_8_gb_table():
    table = torch.zeros(2**21 - 1, 1024, device=DEVICE)
    table[-1] = 7
    selected = ops.index_select_dim0(
        table.requires_grad_(), moved(tensor([2**21 - 2] * 2, dtype=int32))
    )
    selected.sum().backward()
    assert (selected == 7).all() and (table.grad[-1] == 2).all() and table.grad.sum() == 2048
