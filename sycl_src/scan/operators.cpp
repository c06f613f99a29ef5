// Checks and result shapes of the scan family: cumulative sums, ranges, and reductions of segments.
#include <tuple>

#include "runtime/operator.hpp"
#include "scan/kernels.hpp"

namespace fbgemm_xpu {
namespace {

template <bool kInclusive>
Tensor flat_cumsum(const Call& call, Tensor terms) {
  terms = call.input("t_in", terms, kIndexTypes);
  const Tensor sums = call.output(terms, terms.sizes());
  kernels::cumsum(call.stream(), buffer(terms), 1, kInclusive, buffer(sums));
  return sums;
}
FBGEMM_XPU_OPERATOR(flat_cumsum<true>, "asynchronous_inclusive_cumsum(Tensor t_in) -> Tensor");
FBGEMM_XPU_OPERATOR(flat_cumsum<false>, "asynchronous_exclusive_cumsum(Tensor t_in) -> Tensor");

Tensor cumsum_with_totals(const Call& call, const Tensor& terms) {
  const bool flat = terms.dim() == 1;
  const int64_t rows = flat ? 1 : terms.size(0), size = terms.size(flat ? 0 : 1) + 1;
  const Tensor sums = flat ? call.output(terms, {size}) : call.output(terms, {rows, size});
  kernels::cumsum(call.stream(), buffer(terms), rows, false, buffer(sums));
  return sums;
}

Tensor complete_cumsum(const Call& call, Tensor terms) {
  call.expect(terms.dim() == 1 || terms.dim() == 2, "t_in to have 1 or 2 dimensions, got ",
              terms.dim());
  return cumsum_with_totals(call, call.input("t_in", terms, kIndexTypes));
}
FBGEMM_XPU_OPERATOR(complete_cumsum, "asynchronous_complete_cumsum(Tensor t_in) -> Tensor");

Tensor batched_complete_cumsum(const Call& call, Tensor terms) {
  using enum ScalarType;
  return cumsum_with_totals(call, call.input("values", terms, {Byte, Char, Short, Int, Long}, 2));
}
FBGEMM_XPU_OPERATOR(batched_complete_cumsum,
                    "asynchronous_batched_complete_cumsum(Tensor values) -> Tensor");

Tensor ranges(const Call& call, const char* argument, const Tensor& offsets, int64_t segments,
              int64_t size) {
  call.expect_segments(argument, segments);
  call.expect(segments > 0 || size == 0, argument, " to have an element for a range of ", size,
              ", got none");
  const Tensor counted = call.output(offsets, {size});
  kernels::count_in_segments(call.stream(), buffer(offsets), segments, buffer(counted));
  return counted;
}

Tensor offsets_range(const Call& call, Tensor offsets, int64_t size) {
  call.expect_size("range_size", size);
  return ranges(call, "offsets", call.input_1d("offsets", offsets, kIndexTypes), offsets.numel(),
                size);
}
FBGEMM_XPU_OPERATOR(offsets_range, "offsets_range(Tensor offsets, SymInt range_size) -> Tensor");

Tensor lengths_range(const Call& call, Tensor lengths, std::optional<std::vector<int64_t>> shape) {
  const auto given = shape ? std::optional(call.size_of("shape", *shape)) : std::nullopt;
  const Tensor offsets = cumsum_with_totals(call, call.input_1d("t_in", lengths, kIndexTypes));
  return ranges(call, "t_in", offsets, lengths.numel(),
                call.given_or_last("shape", given, offsets));
}
FBGEMM_XPU_OPERATOR(lengths_range, "lengths_range(Tensor t_in, SymInt[]? shape=None) -> Tensor");

Tensor segment_sum_csr(const Call& call, int64_t batch_size, Tensor bounds, Tensor values) {
  call.expect_size("batch_size", batch_size);
  bounds = call.offsets("csr_seg", bounds);
  values = call.input("values", values, kValueTypes);
  const Tensor sums = call.output(values, {bounds.numel() - 1});
  kernels::segment_sums(call.stream(), buffer(bounds), batch_size, buffer(values), buffer(sums));
  return sums;
}
FBGEMM_XPU_OPERATOR(segment_sum_csr,
                    "segment_sum_csr(SymInt batch_size, Tensor csr_seg, Tensor values) -> Tensor");

std::tuple<Tensor, Tensor> jagged_hash_size_cumsum(const Call& call, Tensor offsets, Tensor ids,
                                                   int64_t batch_size) {
  offsets = call.offsets("offsets", offsets);
  ids = call.input_1d("indices", ids, {offsets.scalar_type()});
  const int64_t count =
      call.whole_multiple("offsets", offsets.numel() - 1, "batch_size", batch_size);
  const Tensor size_cumsum = call.output(ids, {count + 1}),
               table_offsets = call.output(ids, {count + 1});
  kernels::find_hash_space(call.stream(),
                           {buffer(offsets), buffer(ids), uint32_t(count), uint32_t(batch_size)},
                           {buffer(size_cumsum), buffer(table_offsets)});
  return {size_cumsum, table_offsets};
}
FBGEMM_XPU_OPERATOR(
    jagged_hash_size_cumsum,
    "jagged_hash_size_cumsum(Tensor offsets, Tensor indices, int batch_size) -> (Tensor, Tensor)");

std::tuple<Tensor, Tensor, Tensor, Tensor> jagged_unique_indices(const Call& call,
                                                                 Tensor size_cumsum,
                                                                 Tensor table_offsets,
                                                                 Tensor offsets, Tensor ids) {
  ids = call.input_1d("indices", ids, kIndexTypes);
  size_cumsum = call.input_1d("hash_size_cumsum", size_cumsum, {ids.scalar_type()});
  const int64_t count = size_cumsum.numel() - 1;
  call.expect(count > 0, "hash_size_cumsum to have at least 2 elements, got ", count + 1);
  table_offsets = call.input_sized("hash_size_offsets", table_offsets, kIndexTypes, count + 1,
                                   "like hash_size_cumsum");
  offsets = call.offsets("offsets", offsets, {ids.scalar_type()});
  const int64_t lists = offsets.numel() - 1;
  const int64_t batch_size = call.whole_multiple("offsets", lists, "the number of features", count);

  const kernels::Features features{buffer(offsets), buffer(ids), uint32_t(count),
                                   uint32_t(batch_size)};
  const kernels::HashSpace space{buffer(size_cumsum), buffer(table_offsets)};
  const Tensor distinct = call.output(ScalarType::Int, {ids.numel()});
  const auto sorted = kernels::rank_keys(call.stream(), features, space, buffer(distinct));

  const Tensor new_lengths = call.output(ids, {lists}), new_offsets = call.output(ids, {lists + 1}),
               reverse_index = call.output(ScalarType::Long, {ids.numel()}),
               new_ids = call.output(ids, {call.last_of(distinct)});
  kernels::deduplicate(
      call.stream(), features, space, sorted, buffer(distinct),
      {buffer(new_lengths), buffer(new_offsets), buffer(new_ids), buffer(reverse_index)});
  return {new_lengths, new_offsets, new_ids, reverse_index};
}
FBGEMM_XPU_OPERATOR(jagged_unique_indices,
                    "jagged_unique_indices(Tensor hash_size_cumsum, Tensor hash_size_offsets, "
                    "Tensor offsets, Tensor indices) -> (Tensor, Tensor, Tensor, Tensor)");

}  // namespace
}  // namespace fbgemm_xpu
