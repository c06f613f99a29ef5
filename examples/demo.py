"""Takes a batch of ad requests through all four operators on `xpu`, and checks the result."""

import itertools
import os
import random

import torch

if not torch.version.xpu:
    print("This torch has no Intel GPU support, so the demo runs on the emulator, on the CPU.")
    os.environ["FBGEMM_XPU_JIT_EMULATE"] = "1"

import fbgemm_xpu_jit

ops = torch.ops.fbgemm
ADS = [3, 1, 4]  # of each request
TABLES = 4
TABLE_ORDER = [2, 0, 3, 1]  # in which a sharded model wants them


def on_xpu(values: list[int]) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.int32, device="xpu")


def offsets_of(lengths: torch.Tensor) -> torch.Tensor:
    return torch.cat([lengths.new_zeros(1), lengths.cumsum(0, dtype=lengths.dtype)])


def show(step: str, result: torch.Tensor, expected: list[int]) -> None:
    fbgemm_xpu_jit.check()
    if result.tolist() != expected:
        raise SystemExit(f"{step} is wrong: {result.tolist()} instead of {expected}")
    print(f"{step:28}{result.device}  {' '.join(map(str, expected[:14]))} ...")


def main() -> None:
    random.seed(0)
    # The ids that each ad looks up, as requests[request][table][ad].
    requests = [
        [
            [random.sample(range(100), random.randint(0, 3)) for _ in range(ads)]
            for _ in range(TABLES)
        ]
        for ads in ADS
    ]
    arrived = [ids for request in requests for table in request for ids in table]
    by_table = [[ids for request in requests for ids in request[table]] for table in range(TABLES)]
    table_ids = [list(itertools.chain(*table)) for table in by_table]
    print(f"{len(ADS)} requests, {sum(ADS)} ads, {TABLES} tables, on {torch.xpu.get_device_name()}")

    # 1. Requests arrive one after another. The model wants each table's ids together.
    lengths, ids = on_xpu([len(ids) for ids in arrived]), on_xpu(list(itertools.chain(*arrived)))
    batch_offsets = offsets_of(on_xpu(ADS))
    new_lengths = ops.reorder_batched_ad_lengths(lengths, batch_offsets, sum(ADS))
    show(
        "reorder_batched_ad_lengths", new_lengths, [len(ids) for table in by_table for ids in table]
    )
    new_offsets = offsets_of(new_lengths)
    new_ids = ops.reorder_batched_ad_indices(
        offsets_of(lengths), ids, new_offsets, batch_offsets, sum(ADS)
    )
    show("reorder_batched_ad_indices", new_ids, list(itertools.chain(*table_ids)))

    # 2. Turn the order of the tables into an order of their ids.
    order, table_offsets = on_xpu(TABLE_ORDER), new_offsets[:: sum(ADS)]
    sharded_offsets = offsets_of(table_offsets.diff()[order])
    id_order = ops.expand_into_jagged_permute(order, table_offsets, sharded_offsets, len(new_ids))
    sharded = new_ids[id_order]
    show(
        "expand_into_jagged_permute",
        sharded,
        [i for table in TABLE_ORDER for i in table_ids[table]],
    )

    # 3. Undo that order, as the model does with its results.
    show("invert_permute", sharded[ops.invert_permute(id_order)], list(itertools.chain(*table_ids)))
    print("All four results are right.")


if __name__ == "__main__":
    main()
