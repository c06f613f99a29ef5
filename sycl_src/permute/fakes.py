"""Result shapes for tracing. Each function is named after its operator."""

from torch import Tensor, empty_like, sym_max


def invert_permute(permute: Tensor) -> Tensor:
    return empty_like(permute)


def expand_into_jagged_permute(
    permute: Tensor, input_offset: Tensor, output_offset: Tensor, output_size: int
) -> Tensor:
    return permute.new_empty(output_size)


def reorder_batched_ad_lengths(
    cat_ad_lengths: Tensor,
    batch_offsets: Tensor,
    num_ads_in_batch: int,
    broadcast_lengths: bool = False,
    max_batch_size: int = 0,
) -> Tensor:
    if not broadcast_lengths and max_batch_size <= 0:
        return cat_ad_lengths.new_empty(cat_ad_lengths.shape)
    per_table = batch_offsets.numel() - 1 if broadcast_lengths else num_ads_in_batch
    tables = cat_ad_lengths.numel() // sym_max(per_table, 1)
    return cat_ad_lengths.new_empty(
        tables * (num_ads_in_batch if broadcast_lengths else max_batch_size)
    )


def reorder_batched_ad_indices(
    cat_ad_offsets: Tensor,
    cat_ad_indices: Tensor,
    reordered_cat_ad_offsets: Tensor,
    batch_offsets: Tensor,
    num_ads_in_batch: int,
    broadcast_indices: bool = False,
    num_indices_after_broadcast: int = -1,
) -> Tensor:
    shape = (num_indices_after_broadcast,) if broadcast_indices else cat_ad_indices.shape
    return cat_ad_indices.new_empty(shape)


def reorder_batched_sequence_embeddings(offsets: Tensor, embeddings: Tensor, *_: object) -> Tensor:
    return embeddings.new_empty(embeddings.shape)
