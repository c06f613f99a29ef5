// Checks and result shapes of the bucketize family.
#include <tuple>

#include "bucketize/kernels.hpp"
#include "runtime/operator.hpp"

namespace fbgemm_xpu {
namespace {

using Boundaries = std::optional<Tensors>;

// The arguments of all variants. One that lacks an argument leaves it at its default.
struct Request {
  Tensor lengths, ids;
  bool with_positions = false, sequence = false;
  Optional block_sizes;
  int64_t ranks;
  Optional weights;
  std::optional<int64_t> weights_dim;
  Optional batch_sizes;
  Boundaries boundaries;
  bool with_ranks = false, keep_ids = false;
  Optional total_blocks, keep_ids_by_feature;
};

struct Result {
  Tensor lengths, ids;
  Optional weights, positions, destinations, ranks;
};

// Checks the arguments that have an entry for each feature, and makes them contiguous.
kernels::Sharding check_features(const Call& call, Request& request) {
  kernels::Sharding sharding{.ranks = uint32_t(request.ranks), .keep_ids = request.keep_ids};
  if (!request.block_sizes) return sharding;
  const ScalarType id_type = request.ids.scalar_type();
  request.block_sizes = call.input("block_sizes", *request.block_sizes, {id_type});
  const int64_t features = request.block_sizes->numel(), bags = request.lengths.numel();
  const auto check = [&](const char* argument, Optional& tensor, Dtypes dtypes) {
    if (tensor) tensor = call.input_sized(argument, *tensor, dtypes, features, "like block_sizes");
    return buffer(tensor);
  };
  sharding.block_sizes = buffer(request.block_sizes);
  sharding.total_blocks = check("total_num_blocks", request.total_blocks, {id_type});
  sharding.keep_ids_by_feature =
      check("keep_orig_idx_per_feature", request.keep_ids_by_feature, {ScalarType::Bool});
  if (check("batch_size_per_feature", request.batch_sizes, kIndexTypes).size == 0)
    call.whole_multiple("lengths", bags, "the size of block_sizes", features);

  if (!request.boundaries || request.boundaries->empty()) return sharding;
  call.expect(std::ssize(*request.boundaries) == features, "block_bucketize_pos to have ", features,
              " tensors, one for each of block_sizes, got ", request.boundaries->size());
  for (Tensor& boundaries : *request.boundaries) {
    boundaries = call.offsets("block_bucketize_pos", boundaries, {id_type});
    sharding.boundaries.push_back(buffer(boundaries));
  }
  return sharding;
}

Result bucketize(const Call& call, Request request) {
  const Tensor& lengths = request.lengths = call.input("lengths", request.lengths, kIndexTypes);
  const Tensor& ids = request.ids = call.input_1d("indices", request.ids, kIndexTypes);
  const int64_t size = ids.numel(), width = request.weights_dim.value_or(1);
  call.expect(request.ranks > 0, "my_size to be at least 1, got ", request.ranks);
  call.expect_size("my_size", request.ranks);
  call.expect_size("weights_dim", width);
  call.expect(lengths.numel() > 0 || size == 0, "lengths to have an element for ", size,
              " indices, got none");
  const kernels::Sharding sharding = check_features(call, request);
  Optional& weights = request.weights;
  if (weights)
    weights =
        call.input_sized("weights", *weights, kNumberTypes, size * width,
                         request.weights_dim ? "weights_dim for each of indices" : "like indices");

  const auto like_ids = [&](bool wanted) {
    return wanted ? Optional(call.output(ids, {size})) : std::nullopt;
  };
  Result result{.lengths = call.output(lengths, {request.ranks * lengths.numel()}),
                .ids = call.output(ids, {size}),
                .positions = like_ids(request.with_positions),
                .destinations = like_ids(request.sequence),
                .ranks = like_ids(request.with_ranks)};
  if (weights)
    result.weights = request.weights_dim ? call.output(*weights, {size, width})
                                         : call.output(*weights, weights->sizes());
  kernels::bucketize(call.stream(), sharding,
                     {buffer(lengths), buffer(ids), buffer(weights), buffer(request.batch_sizes)},
                     {buffer(result.lengths), buffer(result.ids), buffer(result.weights),
                      buffer(result.positions), buffer(result.destinations), buffer(result.ranks)});
  return result;
}

std::tuple<Tensor, Tensor, Optional, Optional> bucketize_cyclic(const Call& call, Tensor lengths,
                                                                Tensor ids, bool with_positions,
                                                                int64_t ranks, Optional weights) {
  const Result result = bucketize(call, {.lengths = lengths,
                                         .ids = ids,
                                         .with_positions = with_positions,
                                         .ranks = ranks,
                                         .weights = weights});
  return {result.lengths, result.ids, result.weights, result.positions};
}
FBGEMM_XPU_OPERATOR(bucketize_cyclic,
                    "bucketize_sparse_features(Tensor lengths, Tensor indices, bool bucketize_pos, "
                    "SymInt my_size, Tensor? weights=None) -> (Tensor, Tensor, Tensor?, Tensor?)");

std::tuple<Tensor, Tensor, Optional, Optional, Optional> block_bucketize(
    const Call& call, Tensor lengths, Tensor ids, bool with_positions, bool sequence,
    Tensor block_sizes, int64_t ranks, Optional weights, Optional batch_sizes, int64_t /*max_B*/,
    Boundaries boundaries, bool keep_ids, Optional total_blocks, Optional keep_ids_by_feature) {
  const Result result = bucketize(
      call, {lengths, ids, with_positions, sequence, block_sizes, ranks, weights, std::nullopt,
             batch_sizes, boundaries, false, keep_ids, total_blocks, keep_ids_by_feature});
  return {result.lengths, result.ids, result.weights, result.positions, result.destinations};
}
FBGEMM_XPU_OPERATOR(
    block_bucketize,
    "block_bucketize_sparse_features(Tensor lengths, Tensor indices, bool bucketize_pos, "
    "bool sequence, Tensor block_sizes, SymInt my_size, Tensor? weights=None, "
    "Tensor? batch_size_per_feature=None, SymInt max_B=-1, Tensor[]? block_bucketize_pos=None, "
    "bool keep_orig_idx=False, Tensor? total_num_blocks=None, "
    "Tensor? keep_orig_idx_per_feature=None) -> (Tensor, Tensor, Tensor?, Tensor?, Tensor?)");

std::tuple<Tensor, Tensor, Optional, Optional, Optional, Optional> block_bucketize_inference(
    const Call& call, Tensor lengths, Tensor ids, bool with_positions, bool sequence,
    Tensor block_sizes, int64_t ranks, Optional weights, Optional batch_sizes, int64_t /*max_B*/,
    Boundaries boundaries, bool with_ranks, bool keep_ids, Optional total_blocks,
    Optional keep_ids_by_feature) {
  const Result result = bucketize(
      call, {lengths, ids, with_positions, sequence, block_sizes, ranks, weights, std::nullopt,
             batch_sizes, boundaries, with_ranks, keep_ids, total_blocks, keep_ids_by_feature});
  return {result.lengths,   result.ids,          result.weights,
          result.positions, result.destinations, result.ranks};
}
FBGEMM_XPU_OPERATOR(
    block_bucketize_inference,
    "block_bucketize_sparse_features_inference(Tensor lengths, Tensor indices, bool bucketize_pos, "
    "bool sequence, Tensor block_sizes, SymInt my_size, Tensor? weights=None, "
    "Tensor? batch_size_per_feature=None, SymInt max_B=-1, Tensor[]? block_bucketize_pos=None, "
    "bool return_bucket_mapping=False, bool keep_orig_idx=False, Tensor? total_num_blocks=None, "
    "Tensor? keep_orig_idx_per_feature=None) "
    "-> (Tensor, Tensor, Tensor?, Tensor?, Tensor?, Tensor?)");

std::tuple<Tensor, Tensor, Tensor, Optional, Optional> block_bucketize_2d_weights(
    const Call& call, Tensor lengths, Tensor ids, bool with_positions, bool sequence,
    Tensor block_sizes, int64_t ranks, Tensor weights, int64_t weights_dim, Optional batch_sizes,
    int64_t /*max_B*/, Boundaries boundaries, bool keep_ids, Optional total_blocks,
    Optional keep_ids_by_feature) {
  const Result result = bucketize(
      call, {lengths, ids, with_positions, sequence, block_sizes, ranks, weights, weights_dim,
             batch_sizes, boundaries, false, keep_ids, total_blocks, keep_ids_by_feature});
  return {result.lengths, result.ids, *result.weights, result.positions, result.destinations};
}
FBGEMM_XPU_OPERATOR(
    block_bucketize_2d_weights,
    "block_bucketize_sparse_features_2d_weights(Tensor lengths, Tensor indices, bool "
    "bucketize_pos, "
    "bool sequence, Tensor block_sizes, SymInt my_size, Tensor weights, SymInt weights_dim=1, "
    "Tensor? batch_size_per_feature=None, SymInt max_B=-1, Tensor[]? block_bucketize_pos=None, "
    "bool keep_orig_idx=False, Tensor? total_num_blocks=None, "
    "Tensor? keep_orig_idx_per_feature=None) -> (Tensor, Tensor, Tensor, Tensor?, Tensor?)");

// The partition does not depend on the bags, so the lengths only give the number of ranks.
Tensor populate_bucketized_permute(const Call& call, Tensor lengths, Tensor rank_lengths,
                                   Tensor id_ranks) {
  const int64_t bags = call.input("lengths", lengths, kIndexTypes).numel();
  const int64_t entries = call.input("bucketized_lengths", rank_lengths, kIndexTypes).numel();
  id_ranks = call.input_1d("bucket_mapping", id_ranks, kIndexTypes);
  const int64_t ranks =
      call.whole_multiple("bucketized_lengths", entries, "the size of lengths", bags);
  call.expect(ranks > 0 || id_ranks.numel() == 0,
              "bucketized_lengths to have an element for a bucket_mapping of ", id_ranks.numel(),
              ", got none");
  const Tensor destinations = call.output(id_ranks, id_ranks.sizes());
  kernels::bucketize(call.stream(), {.ranks = uint32_t(ranks), .ids_are_ranks = true},
                     {.ids = buffer(id_ranks)}, {.destinations = buffer(destinations)});
  return destinations;
}
FBGEMM_XPU_OPERATOR(populate_bucketized_permute,
                    "populate_bucketized_permute(Tensor lengths, Tensor bucketized_lengths, "
                    "Tensor bucket_mapping) -> Tensor");

}  // namespace
}  // namespace fbgemm_xpu
