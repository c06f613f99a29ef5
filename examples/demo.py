"""Takes a batch of ad requests through the sparse operators on `xpu`, and checks the result."""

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
ROWS, RANKS = 100, 2  # each table's rows are sharded over the ranks
TABLE_ORDER = [2, 0, 3, 1]  # in which a sharded model wants them


def on_xpu(values: list[int]) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.int32, device="xpu")


def show(step: str, result: torch.Tensor, expected: list[int]) -> None:
    fbgemm_xpu_jit.check()
    if result.tolist() != expected:
        raise SystemExit(f"{step} is wrong: {result.tolist()} instead of {expected}")
    print(f"{step:33}{result.device}  {' '.join(map(str, expected[:14]))} ...")


def main() -> None:
    random.seed(0)
    # The ids that each ad looks up, as requests[request][table][ad].
    requests = [
        [
            [random.sample(range(ROWS), random.randint(0, 3)) for _ in range(ads)]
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
    batch_offsets = ops.asynchronous_complete_cumsum(on_xpu(ADS))
    new_lengths = ops.reorder_batched_ad_lengths(lengths, batch_offsets, sum(ADS))
    show(
        "reorder_batched_ad_lengths", new_lengths, [len(ids) for table in by_table for ids in table]
    )
    new_offsets = ops.asynchronous_complete_cumsum(new_lengths)
    new_ids = ops.reorder_batched_ad_indices(
        ops.asynchronous_complete_cumsum(lengths), ids, new_offsets, batch_offsets, sum(ADS)
    )
    show("reorder_batched_ad_indices", new_ids, list(itertools.chain(*table_ids)))

    # 2. Put the tables in that order.
    order = on_xpu(TABLE_ORDER)
    lengths, ids, _ = ops.permute_2D_sparse_data(order, new_lengths.view(TABLES, -1), new_ids)
    ordered = [i for table in TABLE_ORDER for i in table_ids[table]]
    show("permute_2D_sparse_data", ids, ordered)

    # 3. Send each id to the rank that holds its row.
    shard = ROWS // RANKS
    _, local_ids, _, _, places = ops.block_bucketize_sparse_features(
        lengths, ids, False, True, on_xpu([shard] * TABLES), RANKS
    )
    by_rank = sorted(ordered, key=lambda i: i // shard)
    show("block_bucketize_sparse_features", local_ids, [i % shard for i in by_rank])

    # 4. Bring the ranks' answers back into the order of the ids.
    show("index_select_dim0", ops.index_select_dim0(on_xpu(by_rank), places), ordered)
    print("All results are right.")


if __name__ == "__main__":
    main()
