"""Moves between jagged and dense tensors, against plain torch and FBGEMM's CPU kernels."""

import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import bfloat16, float16, float32, float64, int32, int64, tensor

from benchmarks.dense_inputs import jagged_arguments
from benchmarks.inputs import offsets_of

from .contract import Contract, assert_reported_or_unused, assert_same_gradients, spoiled_copies
from .device import DEVICE, EMULATED, assert_same, moved, run
from .jagged import jagged_example, pad, unpad
from .samples import index_types, ints, length_lists, number_types, whole

ops = torch.ops.fbgemm
PAD, UNPAD = "jagged_to_padded_dense", "dense_to_jagged"
ADD, MUL = "jagged_dense_elementwise_add_jagged_output", "jagged_dense_elementwise_mul"
ADD_TWO = "jagged_dense_dense_elementwise_add_jagged_output"


def add(values, offsets, *dense):
    for each in dense:
        values = values + unpad(each, offsets, len(values))
    return values


def mul(values, offsets, dense):
    return values * unpad(dense, offsets, len(values))


def mul_backward(grad, offsets, dense, values):
    return mul(grad, offsets, dense), pad(grad * values, offsets, dense.shape[1:-1])


def pack(values, lengths, longest, pad_minf=False):
    return pad(values, [offsets_of(lengths)], [longest], -math.inf if pad_minf else 0)


def pack_v2(values, lengths, longest, pad_minf, with_mask):
    mask = torch.arange(longest) < lengths[:, None]
    return pack(values, lengths, longest, pad_minf), mask if with_mask else None


def stacked(values, lengths, starts, max_lengths, padding):
    return [
        pad(values[start:], [offsets_of(own)], [longest], padding)
        for own, start, longest in zip(lengths, starts, max_lengths, strict=False)
    ]


def dense_bmm(values, offsets, dense, longest):
    return unpad(pad(values, [offsets], [longest]) @ dense, [offsets], len(values))


def jagged_bmm(left, right, offsets, longest):
    return pad(left, [offsets], [longest]).mT @ pad(right, [offsets], [longest])


def with_offsets(reference):
    return lambda *arguments: (reference(*arguments), arguments[1])


def pad_one(values, offsets, longest, padding=0):
    return pad(values, [offsets], [longest], padding)


def unpack(grad, lengths, rows, _):
    return unpad(grad, [offsets_of(lengths)], rows)


trainable = partial(jagged_example, differentiable=True)
forwarder = partial(trainable, positions="", forwards=True)
# FBGEMM's CPU kernels leave cut rows uninitialised.
product = partial(jagged_example, positions="x_offsets", longest=12)


class TestContract(Contract):
    examples = (
        trainable(f"{PAD}_forward", pad, "offsets"),
        trainable(f"{PAD}_forward", pad, "offsets", dimensions=2),
        jagged_example(f"{PAD}_backward", unpad, "offsets"),
        trainable(f"{UNPAD}_forward", unpad, "x_offsets"),
        trainable(f"{UNPAD}_forward", unpad, "x_offsets", dimensions=2),
        trainable(ADD, with_offsets(add), "x_offsets"),
        jagged_example(f"{ADD_TWO}_forward", add, "x_offsets"),
        jagged_example(f"{MUL}_forward", mul, "x_offsets"),
        jagged_example(f"{MUL}_backward", mul_backward, "x_offsets"),
        trainable("pack_segments", pack, "lengths"),
        trainable("pack_segments_v2", pack_v2, ""),
        jagged_example("pack_segments_backward", unpack, "lengths", longest=12),
        jagged_example("stacked_jagged_1d_to_dense", stacked, ""),
        trainable("stacked_jagged_2d_to_dense", stacked, "lengths"),
        product("jagged_dense_bmm_forward", dense_bmm),
        product("jagged_jagged_bmm_forward", jagged_bmm),
        forwarder(PAD, pad),
        forwarder("jagged_1d_to_dense", pad_one),
        forwarder("jagged_2d_to_dense", pad_one),
        forwarder(UNPAD, with_offsets(unpad)),
        forwarder(
            "jagged_dense_elementwise_add",
            lambda x, offsets, y: pad(x, offsets, y.shape[1:-1]) + y,
            waits=True,
        ),
        forwarder(ADD_TWO, with_offsets(add)),
        forwarder(MUL, with_offsets(mul)),
        forwarder("jagged_dense_bmm", with_offsets(dense_bmm), longest=12),
        forwarder("jagged_jagged_bmm", jagged_bmm, longest=12),
    )


@st.composite
def trees(draw):
    """The lengths and maximum lengths of 1 to 5 dimensions, which often cut lists short."""
    dtype, depth = draw(index_types), draw(st.sampled_from([1, 1, 1, 2, 3, 4, 5]))
    if depth == 1:
        return [tensor(draw(length_lists), dtype=dtype)], [
            draw(st.sampled_from([0, 1, 5, 33, 300]))
        ]
    lengths = [torch.randint(4, (draw(st.integers(0, 9)),), dtype=dtype)]
    while len(lengths) < depth:
        lengths.append(torch.randint(5, (int(lengths[-1].sum()),), dtype=dtype))
    return lengths, [draw(st.sampled_from([0, 1, 2, 2, 3, 3, 5])) for _ in lengths]


widths = st.sampled_from([0, 1, 2, 3, 8, 12])


def drawn(operator, tree, width, dtype):
    draw = lambda *shape: (9 * torch.randn(shape)).abs().to(dtype)  # noqa: E731
    return jagged_arguments(operator, *tree, width, draw)


@given(trees(), widths, number_types)
def test_pad(tree, width, dtype):
    arguments = *drawn(PAD, tree, width, dtype)[:3], 5
    assert_same(run(PAD, *arguments), pad(*arguments))


@given(trees(), widths, number_types, st.booleans())
def test_unpad(tree, width, dtype, size_given):
    dense, offsets, rows = drawn(UNPAD, tree, width, dtype)
    assert_same(
        run(UNPAD, dense, offsets, rows if size_given else None)[0], unpad(dense, offsets, rows)
    )


@given(trees(), widths, st.sampled_from([float16, bfloat16, float32, float64, int32, int64]))
def test_arithmetic(tree, width, dtype):
    values, offsets, dense, addend = drawn(ADD_TWO, tree, width, dtype)
    assert_same(run(ADD, values, offsets, dense)[0], add(values, offsets, dense))
    assert_same(run(MUL, values, offsets, dense)[0], mul(values, offsets, dense))
    assert_same(
        run(ADD_TWO, values, offsets, dense, addend)[0], add(values, offsets, dense, addend)
    )
    if dtype.is_floating_point:
        arguments = values.flip(0), offsets, dense, values
        assert_same(run(f"{MUL}_backward", *arguments), mul_backward(*arguments))


@given(
    length_lists, index_types, st.sampled_from([0, 1, 7, 40]), st.sampled_from([(), (4,), (2, 3)])
)
def test_pack_and_its_gradient(lengths, index_type, longest, row):
    lengths = tensor(lengths, dtype=index_type)
    arguments = whole(int(lengths.sum()), *row), lengths, longest
    assert_same(run("pack_segments_v2", *arguments, True, True), pack_v2(*arguments, True, True))
    assert_same_gradients(ops.pack_segments, pack, arguments)


def assert_products(lengths, longest, width, columns, dtype):
    """A row before the first list, and one after the last, are in none."""
    offsets, draw = offsets_of(lengths) + 1, partial(whole, dtype=dtype)
    rows, batch = int(offsets[-1]) + 1, len(lengths)
    left, matrices = draw(rows, width), draw(batch, width, columns)
    for name, reference, arguments in [
        ("jagged_dense_bmm", with_offsets(dense_bmm), (left, offsets, matrices)),
        ("jagged_jagged_bmm", jagged_bmm, (left, draw(rows, columns), offsets)),
    ]:
        operator = getattr(ops, name)
        ours = lambda *given: operator(*given, longest)  # noqa: B023, E731
        theirs = lambda *given: reference(*given, min(longest, rows))  # noqa: B023, E731
        assert_same(ours(*moved(arguments)), theirs(*arguments))
        assert_same_gradients(ours, theirs, arguments)


@pytest.mark.parametrize("dtype", [float16, bfloat16, float32, float64])
@pytest.mark.parametrize("longest", [0, 3, 10**9])
def test_products_and_their_gradients(dtype, longest):
    assert_products(ints(5, 0, 2), longest, 4, 2, dtype)


product_widths = st.sampled_from([0, 1, 3, 4, 5, 17, 40])


@given(length_lists, index_types, st.sampled_from([1, 6, 300]), product_widths, product_widths)
def test_products_of_any_shape(lengths, index_type, longest, width, columns):
    assert_products(tensor(lengths, dtype=index_type), longest, width, columns, float32)


@pytest.mark.parametrize("longest", [250, 300])
def test_large_products_of_wide_rows(longest):
    assert_products(ints(300, 290, 0, 280, 300), longest, 250, 200, float32)


@pytest.mark.parametrize("size", [3, 400])
def test_a_product_keeps_its_dtype_under_autocast(size):
    arguments = whole(size, size), whole(size, size), ints(0, size), size
    with torch.autocast(DEVICE, torch.bfloat16):
        result = ops.jagged_jagged_bmm(*moved(arguments))
    assert_same(result, jagged_bmm(*arguments))


def test_rows_in_no_list_count_as_padded_with_zeros():
    values, offsets, dense = whole(700, 4), [ints(300, 302, 305)], whole(2, 3, 4)
    assert_same(run(ADD, values, offsets, dense)[0], add(values, offsets, dense))
    assert_same(run(UNPAD, dense, offsets, 700)[0], unpad(dense, offsets, 700))
    assert_same(run(PAD, values, offsets, [3]), pad(values, offsets, [3]))


def test_keys_may_leave_rows_out():
    arguments = whole(12, 4), ints(1, 2, 3, 0).view(2, 2), [2, 6, 10], [1, 4], -1
    assert_same(run("stacked_jagged_2d_to_dense", *arguments), stacked(*arguments))
    assert_same_gradients(ops.stacked_jagged_2d_to_dense, stacked, arguments)


def test_the_second_dense_term_may_be_float32_beside_bfloat16():
    values, offsets, dense = whole(3, 8, dtype=bfloat16), [ints(0, 3)], torch.randn(1, 3, 8)
    expected = add(values, offsets, dense.bfloat16(), dense.bfloat16())
    assert_same(run(ADD_TWO, values, offsets, dense.bfloat16(), dense)[0], expected)


@pytest.mark.parametrize(
    ("dtype", "padding", "expected"),
    [
        (float32, 0.5, 0.5),
        (float16, -1e9, -math.inf),
        (float64, 0.1, 0.1),
        (int32, -2.9, -2),
        (int32, -math.inf, -(2**31)),
        (int64, 2**63 - 1, 2**63 - 1),
    ],
)
def test_padding_values(dtype, padding, expected):
    padded = run(PAD, torch.ones(1, dtype=dtype), [ints(0, 1)], [2], padding)
    assert padded.tolist() == [[1, expected]]


def test_the_gradient_of_a_truncated_pack():
    values = torch.ones(3, device=DEVICE, requires_grad=True)
    ops.pack_segments(values, moved(ints(3)), 2).sum().backward()
    assert values.grad.tolist() == [1, 1, 0]


@pytest.mark.parametrize(("name", "reference"), [(PAD, pad), (UNPAD, with_offsets(unpad))])
def test_bad_values_are_reported_or_unused_in_outer_dimensions(name, reference):
    lengths = [ints(2, 1, 3), ints(1, 2, 0, 3, 1, 1), ints(2, 2, 0, 1, 5, 1, 2, 2)]
    first, offsets, *rest = jagged_arguments(name, lengths, [3, 2, 4], 4, whole)
    for level in 0, 1:
        calls = (
            lambda spoiled=spoiled, level=level: run(
                f"{name}_forward", first, [*offsets[:level], spoiled, *offsets[level + 1 :]], *rest
            )
            for spoiled in spoiled_copies(offsets[level])
        )
        expected = reference(first, offsets, *rest)
        assert_reported_or_unused(
            f"{name}_forward",
            calls,
            partial(assert_same, expected=expected[0] if name == UNPAD else expected),
        )


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        (f"{UNPAD}_forward", (whole(1, 3, 4), [ints(0, 3)], 2)),
        (f"{UNPAD}_forward", (whole(1, 3, 4), [ints(0, 3)], 0)),
        (f"{PAD}_forward", (whole(0, 4), [ints(0, 3)], [3])),
        ("pack_segments", (whole(4), ints(1, 2), 2)),
        ("pack_segments", (whole(2), ints(1, 2), 2)),
    ],
)
def test_sizes_that_disagree_with_the_lists_are_faults(name, arguments):
    with pytest.raises(RuntimeError, match=f"{name}: a call was given"):
        run(name, *arguments)


OFFSETS, VALUES, DENSE = [ints(0, 1, 3)], whole(3, 4), whole(2, 5, 4)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        (PAD, (VALUES, OFFSETS * 6, [1] * 6), "offsets to have 1 to 5 tensors, got 6"),
        (PAD, (VALUES, OFFSETS, [1, 1]), "max_lengths to have 1 entries"),
        (PAD, (VALUES, OFFSETS, [-1]), "max_lengths to be of size 0 to"),
        (PAD, (VALUES, OFFSETS, [2**29]), r"the result to be of size 0 to 2\^32 - 1"),
        (PAD, (VALUES, [ints(0)], [2**29]), r"a dense list to be of size 0 to 2\^31 - 1"),
        (PAD, (DENSE, OFFSETS, [1]), "values to have 1 or 2 dimensions, got 3"),
        (PAD, (VALUES.int(), OFFSETS, [1], math.nan), "padding_value to be a number"),
        (UNPAD, (VALUES, OFFSETS), "dense to have 3 dimensions, got 2"),
        (UNPAD, (DENSE[:1], OFFSETS), "dense to have a batch of 2, as the offsets give, got 1"),
        (UNPAD, (DENSE, OFFSETS, -1), "total_L to be of size 0 to"),
        (ADD, (VALUES, OFFSETS, DENSE[..., :2]), "y to have a width of 4"),
        (ADD, (VALUES, OFFSETS, DENSE.half()), "y to have dtype Float, got Half"),
        (
            ADD_TWO,
            (VALUES, OFFSETS, DENSE, DENSE[:, :2]),
            r"y_1 to have shape \[2, 5, 4\], got \[2, 2, 4\]",
        ),
        ("pack_segments_v2", (VALUES.int(), ints(3), 3, True), "t_in to have dtype Half"),
        ("pack_segments_backward", (DENSE, ints(1, 2), 3, 4), "data to have a shape that starts"),
        (
            "stacked_jagged_2d_to_dense",
            (VALUES, ints(3)[None], [0, 4], [3]),
            "offset_per_key to rise within 0 to 3",
        ),
        (
            "stacked_jagged_2d_to_dense",
            (VALUES, ints(3)[None], [0, 3], []),
            "max_lengths_per_key to have 1 entries",
        ),
        ("jagged_dense_bmm", (VALUES, *OFFSETS, DENSE, 2), r"y to have shape \[2, 4, 4\]"),
        (
            "jagged_jagged_bmm",
            (VALUES, VALUES[:2], *OFFSETS, 2),
            r"y_values to have shape \[3, 4\]",
        ),
        ("jagged_jagged_bmm", (VALUES, VALUES, *OFFSETS, -1), "max_L to be at least 0"),
    ],
)
def test_refusals(name, arguments, message):
    with pytest.raises(RuntimeError, match=f"{name}.*: expected {message}"):
        run(name, *arguments)


def test_a_compiled_graph_knows_that_results_are_contiguous():
    arguments = moved((VALUES.T.contiguous().T, OFFSETS, DENSE))
    report = torch.library.opcheck(ops.jagged_dense_elementwise_mul_forward.default, arguments)
    assert set(report.values()) == {"SUCCESS"}


@pytest.mark.filterwarnings("error:.*may not alias any inputs")
def test_a_compiled_attention_block_matches_the_cpu():
    def attend(values, weights, offsets):
        padded = ops.jagged_to_padded_dense(values @ weights, [offsets], [6])
        present = torch.arange(6, device=values.device) < offsets.diff()[:, None]
        scores = (padded @ padded.mT).masked_fill(~present[:, None], -1e9).softmax(-1)
        attended, _ = ops.dense_to_jagged(scores @ padded, [offsets], values.shape[0])
        return ops.jagged_dense_elementwise_add_jagged_output(attended, [offsets], padded)[0]

    def step(function, *arguments):
        leaves = [each.clone().requires_grad_() for each in arguments[:2]]
        result = function(*leaves, arguments[2])
        return result, torch.autograd.grad(result.square().sum(), leaves)

    # Inductor would write Triton kernels for torch's own operators, which the emulator cannot run.
    compiled = torch.compile(
        attend, fullgraph=True, backend="aot_eager" if EMULATED else "inductor"
    )
    for lengths in [3, 0, 6, 1], [2, 9, 4, 4, 5]:
        arguments = torch.randn(sum(lengths), 8), torch.randn(8, 8) / 4, offsets_of(tensor(lengths))
        actual = moved(step(compiled, *moved(arguments)), "cpu")
        torch.testing.assert_close(actual, step(attend, *arguments), rtol=1e-4, atol=1e-4)


@pytest.mark.large
def test_the_last_row_of_a_dense_tensor_of_more_than_2_to_the_31_elements():
    offsets = [3 * torch.arange(1026, device=DEVICE)]
    for width in 64, 65:  # in wide units, and element by element
        values = torch.randn(1025 * 3, width, device=DEVICE)
        padded = ops.jagged_to_padded_dense(values, offsets, [32768], 0.5)
        assert torch.equal(padded[:, :3].flatten(0, 1), values) and (padded[-1, 3:] == 0.5).all()
        assert torch.equal(ops.dense_to_jagged(padded, offsets)[0], values)
