"""Gathering tensors on one device, against plain torch."""

import pytest
import torch

from .contract import Contract, Example
from .device import DEVICE, assert_same, busy, moved, run
from .samples import whole

ops = torch.ops.fbgemm
MERGE, GATHER, SUM = "merge_pooled_embeddings", "all_to_one_device", "sum_reduce_to_one"
FIRST = torch.device(DEVICE, 0)
REFERENCES = {
    MERGE: lambda parts, *_: torch.cat(parts, 1),
    GATHER: lambda parts, _: parts,
    SUM: lambda parts, _: sum(parts),
}


def arguments(name, parts, target):
    return (parts, len(parts[0]), target) if name == MERGE else (parts, target)


class TestContract(Contract):
    # On the emulator, torch's own operators wait.
    examples = tuple(
        Example(
            name,
            lambda size, name=name: arguments(name, [whole(size, 4) for _ in range(3)], FIRST),
            "",
            reference=reference,
            waits=True,
            differentiable=True,
            forwards=True,
            cpu_agrees=name != MERGE,  # it refuses tensors that have gradients
        )
        for name, reference in REFERENCES.items()
    )


@pytest.mark.two_devices
@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("places", [(0, 1, 0, 1), (1, 1), (0,)])
@pytest.mark.parametrize("target", ["xpu:0", "xpu:1", "xpu", "cpu"])
def test_across_devices(name, places, target):
    parts = [whole(4, 5).T for _ in places]
    spread = [part.to(f"xpu:{place}") for part, place in zip(parts, places, strict=True)]
    result = getattr(ops, name)(*arguments(name, spread, torch.device(target)))
    assert_same(result, REFERENCES[name](parts, None))
    assert {each.device for each in (result if name == GATHER else [result])} == {
        torch.empty(0, device=target).device
    }
    assert_same(spread, parts)


@pytest.mark.streams
@pytest.mark.two_devices
@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("blocked", [0, 1])
def test_follows_the_current_stream_of_each_device(name, blocked):
    """The inputs come from kernels on side streams, and a default stream is blocked."""
    parts = [whole(50_000, 4) for _ in range(2)]
    rounded = [part.bfloat16().to(f"xpu:{place}") for place, part in enumerate(parts)]
    default = torch.accelerator.current_stream(blocked)

    def call():
        spread = list(map(ops.Bfloat16QuantizedToFloat, rounded))
        return moved(getattr(ops, name)(*arguments(name, spread, FIRST)), "cpu")

    with torch.Stream("xpu:1"), torch.Stream("xpu:0"):
        call()  # allocating a stream's first block may wait
        with busy(default):
            assert_same(call(), REFERENCES[name](parts, None))
            assert not default.query()


def test_merges_rows_too():
    parts = [whole(2, 4), whole(3, 4)]
    assert_same(
        ops.merge_pooled_embeddings(moved(parts), 4, torch.device("cpu"), 0), torch.cat(parts)
    )


@pytest.mark.parametrize(
    ("name", "rest", "message"),
    [
        (MERGE, (2, torch.device("cpu")), "uncat_dim_size 2, got 1 and"),
        (MERGE, (4, torch.device("cpu"), 2), "cat_dim to be 0 or 1"),
        (SUM, (FIRST,), "input_tensors to share a shape and dtype"),
    ],
)
def test_refusals(name, rest, message):
    with pytest.raises(RuntimeError, match=f"{name}: expected .*{message}"):
        run(name, [whole(2, 4), whole(1, 4)], *rest)
