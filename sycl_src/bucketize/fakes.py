"""Result shapes for tracing. Each function is named after its operator."""

from typing import Any

from torch import Tensor

Results = tuple[Tensor | None, ...]


def _like(tensor: Tensor | None, wanted: bool = True) -> Tensor | None:
    return tensor.new_empty(tensor.shape) if wanted and tensor is not None else None


def bucketize_sparse_features(
    lengths: Tensor,
    indices: Tensor,
    bucketize_pos: bool,
    my_size: int,
    weights: Tensor | None = None,
) -> Results:
    new_lengths = lengths.new_empty(my_size * lengths.numel())
    return new_lengths, _like(indices), _like(weights), _like(indices, bucketize_pos)


def block_bucketize_sparse_features(
    lengths: Tensor,
    indices: Tensor,
    bucketize_pos: bool,
    sequence: bool,
    block_sizes: Tensor,
    my_size: int,
    weights: Tensor | None = None,
    *_: object,
) -> Results:
    results = bucketize_sparse_features(lengths, indices, bucketize_pos, my_size, weights)
    return *results, _like(indices, sequence)


def block_bucketize_sparse_features_inference(*arguments: Any) -> Results:
    return_bucket_mapping = len(arguments) > 10 and arguments[10]
    return *block_bucketize_sparse_features(*arguments), _like(arguments[1], return_bucket_mapping)


def block_bucketize_sparse_features_2d_weights(*arguments: Any) -> Results:
    weights_dim = arguments[7] if len(arguments) > 7 else 1
    weights = arguments[6].new_empty(arguments[1].numel(), weights_dim)
    return block_bucketize_sparse_features(*(*arguments[:6], weights))


def populate_bucketized_permute(
    lengths: Tensor, bucketized_lengths: Tensor, bucket_mapping: Tensor
) -> Tensor | None:
    return _like(bucket_mapping)
