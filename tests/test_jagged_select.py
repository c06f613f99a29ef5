"""Permutes, selects and slices of segments, against lists of lists and FBGEMM's CPU kernels."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import int32, int64, tensor

from benchmarks import inputs
from benchmarks.inputs import offsets_of, random_indices

from .contract import Contract, Example, assert_same_gradients, strided
from .device import DEVICE, assert_same, moved, on_host, run
from .samples import (
    FLOAT_TYPES,
    batch,
    batches,
    index_types,
    ints,
    joined,
    length_lists,
    lists_of,
    made_whole,
    number_types,
    skewed,
    whole,
)

ops = torch.ops.fbgemm
PERMUTE, INTO = "permute_2D_sparse_data", "permute_2D_sparse_preallocated_out"
SELECT, ADD = "jagged_index_select_2d_forward", "jagged_index_add_2d_forward"
KEYED = "keyed_jagged_index_select_dim1"
L, V = tensor([[1, 0], [2, 1], [0, 1]], dtype=int32), tensor([10, 20, 21, 22, 30])


def picked(values, lengths, indices):
    lists = lists_of(values, lengths)
    return joined([lists[index] for index in indices.tolist()], values)


def permuted(permute, lengths, values, weights=None, *_):
    sums = lengths.sum(1) if lengths.dim() == 2 else lengths
    new_weights = None if weights is None else picked(weights, sums, permute)
    return lengths[permute], picked(values.flatten(), sums, permute), new_weights


def permuted_flat(permute, lengths, values, stride, *rest):
    new_lengths, *others = permuted(permute, lengths.view(3, stride), values, *rest)
    return new_lengths.flatten(), *others


def lengths_of(ends):
    return ends.diff(prepend=ends.new_zeros(1))


def selected_rows(values, indices, input_ends, *_):
    return picked(values, lengths_of(input_ends), indices)


def selected_by_lengths(values, lengths, indices, *_):
    return [picked(values, lengths, indices), lengths[indices]]


def added_rows(values, indices, input_ends, output_ends, *_):
    lengths = lengths_of(output_ends)
    targets = picked(torch.arange(int(lengths.sum())), lengths, indices)
    wide = values.double() if values.is_floating_point() else values.long()
    return (
        wide.new_zeros(int(lengths.sum()), *values.shape[1:])
        .index_add(0, targets, wide)
        .to(values.dtype)
    )


def for_each_key(indices, keys, batch_size):
    return (torch.arange(keys)[:, None] * batch_size + indices).flatten()


def keyed(values, lengths, offsets, indices, batch_size, weights=None, size=None):
    lists = for_each_key(indices, len(lengths) // max(batch_size, 1), batch_size)
    new_lengths, new_values, new_weights = permuted(lists, lengths, values, weights)
    return [new_values, new_lengths] + ([] if weights is None else [new_weights])


def keyed_forward(values, lengths, offsets, indices, batch_size, *rest):
    results = keyed(values, lengths, offsets, indices, batch_size, *rest)
    sizes = [len(results[0]), len(values), batch_size, len(lengths) // max(batch_size, 1)]
    return [*results, results[1].cumsum(0, dtype=offsets.dtype), tensor(sizes)]


def keyed_backward(grad, indices, grad_ends, offsets, sizes):
    return added_rows(grad, for_each_key(indices, int(sizes[3]), sizes[2]), grad_ends, offsets[1:])


def sliced(values, lengths, starts, longest):
    lists = zip(lists_of(values, lengths), starts, strict=True)
    parts = [each[start:][: abs(longest)] for each, start in lists]
    return joined(parts, values), (lengths - starts).clamp_max(abs(longest))


def sliced_forward(values, lengths, starts, new_lengths, targets, size, longest, _):
    return sliced(values, lengths, starts, longest)[0]


def permute_arguments(size, dtype=int32, weighted=True, values=int64):
    """One feature is repeated, and one left out."""
    _, lengths, *data, _ = inputs.permute_arguments(batch(size, dtype), weighted, values)
    permute = ints(2, 0, 2, 2)
    return permute, lengths, *data, int(lengths[permute].sum())


def flat_arguments(size):
    permute, lengths, values, *rest = permute_arguments(size)
    return permute, lengths.flatten(), values, size, *rest


def repeats(size):
    return random_indices(2 * size, size, "cpu")


def select_arguments(size):
    return inputs.jagged_select_arguments(skewed(size, int64), repeats(size), 4)


def by_lengths_arguments(size):
    values, indices, ends, _, rows = select_arguments(size)
    return values, lengths_of(ends), indices, rows


def add_arguments(size, swap_sizes=False):
    *tensors, rows, sums = made_whole(
        inputs.jagged_add_arguments(skewed(size, int64), repeats(size), 4)
    )
    return *tensors, *((sums, rows) if swap_sizes else (rows, sums))


def keyed_arguments(size):
    *arguments, _, total = inputs.keyed_arguments(batch(size), repeats(size), torch.float32)
    return *arguments, torch.randn_like(arguments[0]), total


def keyed_backward_arguments(lengths, indices, dtype=torch.float32):
    *arguments, sizes = made_whole(inputs.keyed_backward_arguments(lengths, indices))
    return arguments[0].to(dtype), *arguments[1:], on_host(sizes)


ENDS = "indices input_offsets output_offsets"


class TestContract(Contract):
    examples = (
        Example(
            PERMUTE, permute_arguments, "permute lengths", reference=permuted, differentiable=True
        ),
        Example(
            PERMUTE,
            lambda n: permute_arguments(n, int64, False)[:3],
            "permute lengths",
            "unsized",
            permuted,
            waits=True,
        ),
        Example(INTO, permute_arguments, "", reference=permuted),
        Example(
            "permute_sparse_data", permute_arguments, "", differentiable=True, reference=permuted
        ),
        Example(
            "permute_2D_sparse_data_input1D",
            flat_arguments,
            "",
            differentiable=True,
            reference=permuted_flat,
        ),
        Example(
            "permute_1D_sparse_data",
            lambda n: inputs.permute_arguments(skewed(n), True),
            "permute lengths",
            differentiable=True,
            reference=permuted,
        ),
        Example(
            "permute_sparse_features",
            lambda n: permute_arguments(n, int64)[:4],
            "",
            differentiable=True,
            reference=permuted,
            waits=True,
        ),
        Example(
            "permute_sequence_embeddings",
            lambda n: permute_arguments(n, values=torch.float32)[:3],
            "",
            differentiable=True,
            reference=lambda *given: permuted(*given)[:2],
            waits=True,
        ),
        Example(SELECT, select_arguments, ENDS, reference=selected_rows),
        Example(
            f"{SELECT}_v2",
            lambda n: select_arguments(n)[:4],
            "",
            reference=selected_rows,
            waits=True,
        ),
        Example(
            "jagged_index_select",
            by_lengths_arguments,
            "lengths indices",
            reference=selected_by_lengths,
            differentiable=True,
        ),
        Example(ADD, add_arguments, ENDS, reference=added_rows),
        Example(f"{ADD}_v2", lambda n: add_arguments(n, True), "", reference=added_rows),
        Example(
            KEYED, keyed_arguments, "lengths offsets indices", reference=keyed, differentiable=True
        ),
        Example(f"{KEYED}_forward", keyed_arguments, "", reference=keyed_forward),
        Example(
            f"{KEYED}_backward",
            lambda n: keyed_backward_arguments(batch(n), repeats(n)),
            "indices grad_offsets output_offsets",
            reference=keyed_backward,
        ),
        Example(
            "jagged_slice",
            lambda n: inputs.slice_arguments(skewed(n), 9),
            "x_lengths start",
            reference=sliced,
            waits=True,
            differentiable=True,
        ),
        Example(
            "jagged_slice_forward",
            lambda n: inputs.slice_forward_arguments(skewed(n), 9),
            "x_lengths src_start output_lengths tgt_start",
            reference=sliced_forward,
        ),
    )


def choices(data, count):
    size = data.draw(st.sampled_from([0, 1, count, 2 * count + 3])) if count else 0
    return random_indices(size, count, "cpu", zipf=data.draw(st.booleans())).to(
        data.draw(index_types)
    )


@given(
    batches(),
    number_types,
    st.none() | number_types,
    st.sampled_from([(), (1,), (3,), (4,)]),
    st.booleans(),
    st.data(),
)
def test_permutes(lengths, dtype, weight_type, columns, flat, data):
    lengths, size = lengths.flatten() if flat else lengths, int(lengths.sum())
    weights = weight_type and whole(size, *columns, dtype=weight_type)
    arguments = choices(data, len(lengths)), lengths, torch.arange(size).to(dtype), weights
    expected = permuted(*arguments)
    for hint in None, len(expected[1]):
        assert_same(run("permute_1D_sparse_data" if flat else PERMUTE, *arguments, hint), expected)
    if not flat and lengths.numel() and (dtype.is_floating_point or weight_type in FLOAT_TYPES):
        assert_same_gradients(ops.permute_2D_sparse_data, permuted, arguments)


def test_a_strided_permute():
    permute = moved(ints(2, 9, 0, 9, 1, 9))[::2]
    lengths, values, _ = run(PERMUTE, permute, L, V)
    assert (lengths.tolist(), values.tolist()) == ([[0, 1], [1, 0], [2, 1]], [30, 10, 20, 21, 22])


@pytest.mark.parametrize("name", [PERMUTE, "permute_sparse_features"])
def test_a_repeated_feature(name):
    assert run(name, ints(1, 1, 0), L, V)[1].tolist() == [20, 21, 22, 20, 21, 22, 10]


def test_a_size_hint_too_small_is_a_fault_and_one_too_large_pads():
    with pytest.raises(RuntimeError, match=f"{PERMUTE}: a call was given"):
        run(PERMUTE, ints(1, 1, 0), L, V, None, 5)
    assert run(PERMUTE, ints(2), L, V, None, 3)[1].tolist() == [30, 0, 0]
    assert run(PERMUTE, ints(), L, V, None, 2)[1].tolist() == [0, 0]


def test_65536_features_of_a_batch_of_32768_are_refused():
    lengths = moved(ints(0)).expand(65536, 32768)
    with pytest.raises(RuntimeError, match=r"expected lengths to be of size 0 to 2\^31 - 1"):
        run(PERMUTE, ints(0), lengths, V)
    with pytest.raises(RuntimeError, match=r"expected the result to be of size 0 to 2\^31 - 1"):
        run(PERMUTE, torch.zeros(65536, dtype=int32), lengths[:1], V)


def test_a_result_whose_size_wraps_around_is_a_fault():
    with pytest.raises(RuntimeError, match="permute_1D_sparse_data: a call was given"):
        run(
            "permute_1D_sparse_data",
            torch.zeros(65536, dtype=int32),
            ints(65536),
            torch.zeros(65536),
        )


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("layout", [torch.clone, strided])
def test_preallocated_results_are_filled_and_returned(layout, compiled):
    @torch.compile(fullgraph=True, disable=not compiled)
    def permute_into(*arguments):
        return ops.permute_2D_sparse_preallocated_out(*arguments)

    spare = [layout(moved(each)) for each in (L * 0, torch.full([9], -1), torch.full([7], -1.0))]
    arguments = moved((ints(1, 1, 0), L, V, V / 2))
    results = permute_into(*arguments, 7 if compiled else None, *spare)
    lengths, values, weights = permuted(*moved(arguments, "cpu"))
    assert_same(spare, [lengths, torch.cat([values, tensor([-1, -1])]), weights])
    assert [each.data_ptr() for each in results] == [each.data_ptr() for each in spare]


def test_preallocated_results_must_be_large_enough_and_apart():
    arguments = moved((ints(1, 1, 0), L, V))
    with pytest.raises(
        RuntimeError, match="permuted_indices_out to have at least 7 elements, got 5"
    ):
        run(INTO, *arguments, permuted_indices_out=V)
    with pytest.raises(RuntimeError, match="permuted_indices_out to share no memory"):
        run(INTO, *arguments, permuted_indices_out=arguments[2][1:])


@given(length_lists, number_types, st.sampled_from([0, 1, 3, 8]), index_types, st.data())
def test_select_and_add_rows(lengths, dtype, width, index_type, data):
    lengths = tensor(lengths, dtype=index_type).clamp_max(600)
    indices, rows = choices(data, len(lengths)), int(lengths.sum())
    values, ends = whole(rows, width, dtype=dtype), lengths.cumsum(0, dtype=index_type)
    expected, new_lengths = selected_by_lengths(values, lengths, indices)
    new_ends = new_lengths.cumsum(0)
    assert_same(run("jagged_index_select", values, lengths, indices), [expected, new_lengths])
    assert_same(run(SELECT, values, indices, ends, new_ends, len(expected)), expected)
    arguments = whole(*expected.shape, dtype=dtype), indices, new_ends, ends, len(expected), rows
    assert_same(run(ADD, *arguments), added_rows(*arguments))


@given(batches(), number_types, st.booleans(), st.data())
def test_keyed_select_and_its_gradient(lengths, dtype, weighted, data):
    flat, indices = lengths.flatten(), choices(data, lengths.shape[1])
    values = whole(int(flat.sum()), dtype=dtype)
    arguments = (
        values,
        flat,
        offsets_of(flat),
        indices,
        lengths.shape[1],
        values.half() if weighted else None,
    )
    assert_same(run(KEYED, *arguments), keyed(*arguments))
    arguments = keyed_backward_arguments(lengths, indices, dtype)
    assert_same(run(f"{KEYED}_backward", *arguments), keyed_backward(*arguments))


def test_adding_many_segments_is_accurate_and_repeatable():
    arguments = inputs.jagged_add_arguments(
        torch.ones(50, dtype=int64), random_indices(20_000, 50, "cpu"), 4
    )
    first = run(ADD, *arguments)
    torch.testing.assert_close(first, added_rows(*arguments), rtol=1e-4, atol=1e-3)
    assert_same(run(ADD, *arguments), first)
    arguments[1][-1] = 50
    with pytest.raises(RuntimeError, match=ADD):
        run(ADD, *arguments)


def test_a_segment_longer_than_the_one_it_is_added_to_is_a_fault():
    for ends in [1, 3], [0, 3]:
        with pytest.raises(RuntimeError, match=ADD):
            run(ADD, torch.ones(2, 1), ints(0), ints(2), ints(*ends), 2, 3)


@given(length_lists, st.integers(-3, 300), st.sampled_from([int64, torch.bfloat16, torch.float32]))
def test_slice(lengths, longest, dtype):
    arguments = inputs.slice_arguments(tensor(lengths, dtype=int64), longest, dtype)
    assert_same(run("jagged_slice", *arguments), sliced(*arguments))
    if lengths and dtype.is_floating_point:
        assert_same_gradients(ops.jagged_slice, sliced, arguments)


def test_second_derivatives():
    permute, lengths, ids = moved((ints(1, 1, 0), L, V))
    weights = torch.randn(5, 2, dtype=torch.float64, device=DEVICE, requires_grad=True)
    assert torch.autograd.gradgradcheck(
        lambda each: ops.permute_2D_sparse_data(permute, lengths, ids, each)[2], weights
    )
    assert torch.autograd.gradgradcheck(
        lambda each: ops.jagged_index_select(each, lengths.flatten(), permute + 2)[0], weights
    )


def test_the_gradient_of_an_empty_batch():
    values = torch.zeros(0, device=DEVICE, requires_grad=True)
    ops.permute_2D_sparse_data(*moved((ints(0, 1), L[:0, :0])), values)[1].sum().backward()
    assert values.grad.shape == (0,)


def test_compiles_a_gradient_whose_size_depends_on_data():
    def select_and_slice(values, lengths, indices):
        rows, lengths = ops.jagged_index_select(values, lengths, indices)
        return ops.jagged_slice(rows.flatten(), lengths, torch.ones_like(lengths), 1)[0].sum()

    values = torch.ones(5, 1, device=DEVICE, requires_grad=True)
    compiled = torch.compile(select_and_slice, fullgraph=True, dynamic=True)
    compiled(values, *moved((tensor([2, 3]), tensor([1, 1, 0])))).backward()
    assert values.grad.flatten().tolist() == [0, 1, 0, 2, 0]


def test_an_unused_result_adds_nothing_to_the_gradient():
    values, weights = (moved(V.float()).requires_grad_() for _ in range(2))
    ops.permute_2D_sparse_data(*moved((ints(1, 1, 0), L)), values, weights)[2].mul_(
        2
    ).sum().backward()
    assert (values.grad.tolist(), weights.grad.tolist()) == ([0] * 5, [2, 4, 4, 4, 0])


def test_tracing_knows_the_columns_of_weights():
    torch.library.opcheck(ops.permute_2D_sparse_data, moved((ints(2, 0), L, V, torch.ones(5, 3))))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        (PERMUTE, (ints(0), L[0], V), "lengths to have 2 dimensions, got 1"),
        (PERMUTE, (ints(0), L[:0], V), "permute to be empty with nothing to select from"),
        (PERMUTE, (ints(0), L, V, V[:4]), "weights to have a row for each of 5 values, got 4"),
        (PERMUTE, (ints(0), L, V, None, -1), "permuted_lengths_sum to be of size 0 to"),
        (f"{PERMUTE}_input1D", (ints(0), L.flatten(), V, 4), "lengths to describe a multiple of 4"),
        (KEYED, (V, ints(5), ints(0), ints(0), 1), "offsets to have 2 elements"),
        (KEYED, (V, ints(5), ints(0, 5), ints(0), 0), "lengths to describe a multiple of 0"),
        (
            f"{KEYED}_backward",
            (V, ints(0), ints(5), ints(0, 5), tensor([5, 5, 1, 1])),
            "on the CPU",
        ),
        (SELECT, (V, ints(0), ints(5), ints(5), 5), "values to have 2 dimensions"),
        (SELECT, (V[:, None], ints(0), ints(5), ints(5)[None], 5), "output_offsets to have 1 dim"),
        (ADD, (V[:, None], ints(0), ints(5), ints(5), 6, 5), "num_dense_input_rows to be 0 to 5"),
        ("jagged_slice", (V, ints(5), ints(0, 0), 1), "start to have 1 elements"),
    ],
)
def test_refusals(name, arguments, message):
    with pytest.raises(RuntimeError, match=f"{name}: expected .*{message}"):
        run(name, *arguments)


@pytest.mark.large
def test_permuting_the_most_values():
    size = 2**31 - 1
    values = torch.arange(size, dtype=int32, device=DEVICE)
    lengths = moved(ints(size - 9, 2, 3, 4).view(2, 2))
    result = ops.permute_2D_sparse_data(moved(ints(1, 0)), lengths, values)[1]
    assert torch.equal(result, values.roll(7))
