// The permutes of sparse features. They may also repeat a feature, or leave it out.
#pragma once
#include <tuple>

#include "jagged_select/selection.hpp"

namespace fbgemm_xpu {
namespace {

using Permuted = std::tuple<Tensor, Tensor, Optional>;

// A result, in the caller's tensor if there is one. That may be longer than needed.
class Destination {
 public:
  Destination(const Call& call, const char* argument, Optional given, const Tensor& like,
              Shape shape)
      : given_(std::move(given)),
        size_(call.size_of("the result", shape)),
        filled_(given_ ? call.input(argument, *given_, {like.scalar_type()})
                       : call.output(like, shape)) {
    call.expect(filled_.numel() >= size_, argument, " to have at least ", size_, " elements, got ",
                filled_.numel());
  }

  Buffer memory() const {
    if (given_) filled_.mutable_data_ptr();  // a copy-on-write tensor parts from its twin here
    return buffer(filled_).part(0, size_);
  }

  Tensor finish() {
    if (given_ && !given_->is_contiguous()) return torch::stable::copy_(*given_, filled_);
    return filled_;
  }

 private:
  Optional given_;
  int64_t size_;
  Tensor filled_;
};

// `lengths` has been checked, and has `batch_size` for each feature.
struct Permutation {
  Tensor permute, lengths, values;
  Optional weights;
  std::optional<int64_t> size;
  const char* values_name = "values";
  Optional lengths_out, values_out, weights_out;
};

Permuted permute_features(const Call& call, const Permutation& given, int64_t features,
                          int64_t batch_size, bool flat) {
  const Tensor permute = call.input("permute", given.permute, kIndexTypes),
               values = call.input(given.values_name, given.values, kNumberTypes);
  const Optional weights = weights_input(call, given.weights, values.numel());
  const int64_t count = permute.numel(), lengths_shape[] = {count, batch_size},
                flat_shape = count * batch_size;
  const auto selected = selection(call, "permute", permute, features, batch_size > 0);
  if (given.size) call.expect_size("permuted_lengths_sum", *given.size);

  Destination lengths_out(call, "permuted_lengths_out", given.lengths_out, given.lengths,
                          flat ? Shape(flat_shape) : Shape(lengths_shape));
  const BothEnds ends(call, features, count, batch_size);
  kernels::select_lengths(call.stream(), selected, batch_size, values.numel(),
                          ends.for_input(given.lengths), ends.for_output(lengths_out.memory()));
  const int64_t size = ends.output_size(call, "permuted_lengths_sum", given.size);

  const auto move = [&](const char* argument, const Optional& out, const Tensor& from, Shape shape,
                        int64_t width) {
    Destination to(call, argument, out, from, shape);
    kernels::select_segments(call.stream(), selected, width, ends.input(buffer(from)),
                             ends.output(to.memory()));
    return to.finish();
  };
  Permuted result{lengths_out.finish(),
                  move("permuted_indices_out", given.values_out, values, {size}, 1), std::nullopt};
  if (weights)
    std::get<2>(result) = move("permuted_weights_out", given.weights_out, *weights,
                               with_rows(*weights, size), row_width(*weights));
  return result;
}

Permuted permute_rows(const Call& call, Permutation given) {
  given.lengths = call.input("lengths", given.lengths, kIndexTypes, 2);
  return permute_features(call, given, given.lengths.size(0), given.lengths.size(1), false);
}

Permuted permute_2d(const Call& call, Tensor permute, Tensor lengths, Tensor values,
                    Optional weights, std::optional<int64_t> size) {
  return permute_rows(call, {permute, lengths, values, weights, size});
}
FBGEMM_XPU_OPERATOR(
    permute_2d,
    "permute_2D_sparse_data(Tensor permute, Tensor lengths, Tensor values, Tensor? weights=None, "
    "SymInt? permuted_lengths_sum=None) -> (Tensor, Tensor, Tensor?)");
FBGEMM_XPU_OPERATOR(
    permute_2d,
    "permute_sparse_data(Tensor permute, Tensor lengths, Tensor values, Tensor? weights=None, "
    "SymInt? permuted_lengths_sum=None) -> (Tensor, Tensor, Tensor?)");

// The kernels read their inputs while they write.
void expect_apart(const Call& call, const char* argument, const Optional& out,
                  std::initializer_list<Optional> others) {
  const auto bytes = [](const Tensor& tensor) {
    const char* first = static_cast<const char*>(tensor.const_data_ptr());
    return std::pair(first,
                     first + tensor.is_contiguous() * tensor.numel() * tensor.element_size());
  };
  for (const Optional& other : others) {
    if (!out || !other) continue;
    const auto a = bytes(*out), b = bytes(*other);
    call.expect(std::max(a.first, b.first) >= std::min(a.second, b.second), argument,
                " to share no memory with another argument");
  }
}

Permuted permute_2d_out(const Call& call, Tensor permute, Tensor lengths, Tensor values,
                        Optional weights, std::optional<int64_t> size, Optional lengths_out,
                        Optional values_out, Optional weights_out) {
  expect_apart(call, "permuted_lengths_out", lengths_out, {permute, lengths, values, weights});
  expect_apart(call, "permuted_indices_out", values_out,
               {permute, lengths, values, weights, lengths_out});
  expect_apart(call, "permuted_weights_out", weights_out,
               {permute, lengths, values, weights, lengths_out, values_out});
  return permute_rows(call, {permute, lengths, values, weights, size, "values", lengths_out,
                             values_out, weights_out});
}
FBGEMM_XPU_OPERATOR(
    permute_2d_out,
    "permute_2D_sparse_preallocated_out(Tensor permute, Tensor lengths, Tensor values, "
    "Tensor? weights=None, SymInt? permuted_lengths_sum=None, "
    "Tensor(a!)? permuted_lengths_out=None, Tensor(b!)? permuted_indices_out=None, "
    "Tensor(c!)? permuted_weights_out=None) -> (Tensor(a!), Tensor(b!), Tensor(c!)?)");

Permuted permute_sparse_features(const Call& call, Tensor permute, Tensor lengths, Tensor indices,
                                 Optional weights) {
  return permute_rows(call, {permute, lengths, indices, weights, std::nullopt, "indices"});
}
FBGEMM_XPU_OPERATOR(permute_sparse_features,
                    "permute_sparse_features(Tensor permute, Tensor lengths, Tensor indices, "
                    "Tensor? weights=None) -> (Tensor, Tensor, Tensor?)");

std::tuple<Tensor, Tensor> permute_sequence_embeddings(const Call& call, Tensor permute,
                                                       Tensor lengths, Tensor embeddings) {
  const Permuted result =
      permute_rows(call, {permute, lengths, embeddings, std::nullopt, std::nullopt, "embeddings"});
  return {std::get<0>(result), std::get<1>(result)};
}
FBGEMM_XPU_OPERATOR(permute_sequence_embeddings,
                    "permute_sequence_embeddings(Tensor permute, Tensor lengths, Tensor "
                    "embeddings) -> (Tensor, Tensor)");

Permuted permute_flat(const Call& call, Tensor permute, Tensor lengths, Tensor values,
                      int64_t stride, Optional weights, std::optional<int64_t> size) {
  lengths = call.input("lengths", lengths, kIndexTypes);
  const int64_t features = call.whole_multiple("lengths", lengths.numel(), "stride", stride);
  return permute_features(call, {permute, lengths, values, weights, size}, features, stride, true);
}
FBGEMM_XPU_OPERATOR(
    permute_flat,
    "permute_2D_sparse_data_input1D(Tensor permute, Tensor lengths, Tensor values, SymInt stride, "
    "Tensor? weights=None, SymInt? permuted_lengths_sum=None) -> (Tensor, Tensor, Tensor?)");

Permuted permute_1d(const Call& call, Tensor permute, Tensor lengths, Tensor values,
                    Optional weights, std::optional<int64_t> size) {
  return permute_flat(call, permute, lengths, values, 1, weights, size);
}
FBGEMM_XPU_OPERATOR(
    permute_1d,
    "permute_1D_sparse_data(Tensor permute, Tensor lengths, Tensor values, Tensor? weights=None, "
    "SymInt? permuted_lengths_sum=None) -> (Tensor, Tensor, Tensor?)");

}  // namespace
}  // namespace fbgemm_xpu
