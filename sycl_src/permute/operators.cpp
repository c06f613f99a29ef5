// Checks and result shapes of the permute family.
#include "permute/kernels.hpp"
#include "runtime/operator.hpp"

namespace fbgemm_xpu {
namespace {

Tensor invert_permute(const Call& call, Tensor permute) {
  const Tensor flat = call.input("permute", permute, kIndexTypes);
  const Tensor inverse = call.output(flat, flat.sizes());
  kernels::invert_permute(call.stream(), buffer(flat), buffer(inverse));
  if (permute.dim() == 1 || permute.is_contiguous()) return inverse;
  Tensor strided_alike = torch::stable::empty_like(permute);  // as FBGEMM's fake kernel promises
  return torch::stable::copy_(strided_alike, inverse);
}
FBGEMM_XPU_OPERATOR(invert_permute, "invert_permute(Tensor permute) -> Tensor");

Tensor expand_into_jagged_permute(const Call& call, Tensor permute, Tensor input_offset,
                                  Tensor output_offset, int64_t output_size) {
  call.expect_segments("permute", permute.numel());
  call.expect_size("output_size", output_size);
  permute = call.input("permute", permute, kIndexTypes);
  const auto offsets = [&](const char* argument, const Tensor& tensor) {
    return call.input_sized(argument, tensor, {permute.scalar_type()}, permute.numel() + 1,
                            "one more than permute");
  };
  input_offset = offsets("input_offset", input_offset);
  output_offset = offsets("output_offset", output_offset);

  const Tensor expanded = call.output(permute, {output_size});
  kernels::expand_permute(call.stream(), buffer(permute), buffer(input_offset),
                          buffer(output_offset), buffer(expanded));
  return expanded;
}
FBGEMM_XPU_OPERATOR(expand_into_jagged_permute,
                    "expand_into_jagged_permute(Tensor permute, Tensor input_offset, "
                    "Tensor output_offset, SymInt output_size) -> Tensor");

// Checks the two arguments that describe a batch of ads, and returns batch_offsets contiguous.
Tensor batch_input(const Call& call, const Tensor& batch_offsets, const char* ads_name,
                   int64_t ads) {
  call.expect_size(ads_name, ads);
  call.expect(ads == 0 || batch_offsets.numel() > 1,
              "batch_offsets to have at least 2 elements for ", ads, " ads, got ",
              batch_offsets.numel());
  return call.offsets("batch_offsets", batch_offsets);
}

kernels::AdBatch ad_batch(const Call& call, const Tensor& batch_offsets, int64_t tables,
                          int64_t ads, int64_t padded_ads, bool broadcast) {
  call.expect_segments("the tables and batch_offsets", tables * batch_offsets.numel());
  return {buffer(batch_offsets), uint32_t(tables), uint32_t(ads), uint32_t(padded_ads), broadcast};
}

Tensor reorder_batched_ad_lengths(const Call& call, Tensor lengths, Tensor batch_offsets,
                                  int64_t ads, bool broadcast, int64_t max_batch_size) {
  lengths = call.input_1d("cat_ad_lengths", lengths, kValueTypes);
  batch_offsets = batch_input(call, batch_offsets, "num_ads_in_batch", ads);
  if (max_batch_size > 0) {
    call.expect(!broadcast, "max_batch_size 0 with broadcast_lengths, got ", max_batch_size);
    call.expect(max_batch_size >= ads, "max_batch_size to be at least num_ads_in_batch, ", ads,
                ", got ", max_batch_size);
    call.expect_size("max_batch_size", max_batch_size);
  }
  const int64_t padded_ads = std::max(ads, max_batch_size), requests = batch_offsets.numel() - 1;
  const int64_t tables = call.whole_multiple(
      "cat_ad_lengths", lengths.numel(), broadcast ? "the number of requests" : "num_ads_in_batch",
      broadcast ? requests : ads);
  const auto batch = ad_batch(call, batch_offsets, tables, ads, padded_ads, broadcast);

  const Tensor reordered = call.output(lengths, {tables * padded_ads});
  kernels::reorder_ad_lengths(call.stream(), batch, buffer(lengths), buffer(reordered));
  return reordered;
}
FBGEMM_XPU_OPERATOR(reorder_batched_ad_lengths,
                    "reorder_batched_ad_lengths(Tensor cat_ad_lengths, Tensor batch_offsets, "
                    "SymInt num_ads_in_batch, bool broadcast_lengths=False, "
                    "SymInt max_batch_size=0) -> Tensor");

// What an operator calls the arguments of `reorder_lists`.
struct ListNames {
  const char *offsets, *reordered_offsets, *ads;
};

// `values` has been checked. The result has `rows` rows.
Tensor reorder_lists(const Call& call, ListNames names, Tensor offsets, const Tensor& values,
                     Tensor reordered_offsets, Tensor batch_offsets, int64_t padded_ads,
                     bool broadcast, int64_t rows) {
  offsets = call.offsets(names.offsets, offsets);
  reordered_offsets =
      call.offsets(names.reordered_offsets, reordered_offsets, {offsets.scalar_type()});
  batch_offsets = batch_input(call, batch_offsets, names.ads, padded_ads);

  const int64_t lists = offsets.numel() - 1, requests = batch_offsets.numel() - 1;
  const int64_t tables = call.whole_multiple(names.reordered_offsets, reordered_offsets.numel() - 1,
                                             names.ads, padded_ads);
  // Fewer ads than num_ads_in_batch means that the lengths were padded with max_batch_size.
  const int64_t ads = broadcast || tables == 0 ? padded_ads : std::min(padded_ads, lists / tables);
  const int64_t expected_lists = tables * (broadcast ? requests : ads);
  const bool tables_unknown = broadcast && padded_ads == 0;
  call.expect(lists == expected_lists || tables_unknown, names.offsets, " to have ",
              tables * (broadcast ? requests : padded_ads) + 1, " elements for ", tables,
              " tables, got ", lists + 1);
  const auto batch = ad_batch(call, batch_offsets, tables, ads, padded_ads, broadcast);

  const Tensor reordered = call.output_rows(values, rows);
  kernels::reorder_ad_lists(call.stream(), batch, buffer(offsets), buffer(values),
                            row_width(values), buffer(reordered_offsets), buffer(reordered));
  return reordered;
}

Tensor reorder_batched_sequence_embeddings(const Call& call, Tensor offsets, Tensor embeddings,
                                           Tensor reordered_offsets, Tensor batch_offsets,
                                           int64_t items) {
  embeddings = call.input("cat_sequence_embeddings", embeddings, kNumberTypes, 2);
  const ListNames names{"cat_sequence_embeddings_offsets",
                        "reordered_cat_sequence_embeddings_offsets", "num_items_in_batch"};
  return reorder_lists(call, names, offsets, embeddings, reordered_offsets, batch_offsets, items,
                       false, embeddings.size(0));
}
FBGEMM_XPU_OPERATOR(
    reorder_batched_sequence_embeddings,
    "reorder_batched_sequence_embeddings(Tensor cat_sequence_embeddings_offsets, "
    "Tensor cat_sequence_embeddings, Tensor reordered_cat_sequence_embeddings_offsets, "
    "Tensor batch_offsets, SymInt num_items_in_batch) -> Tensor");

Tensor reorder_batched_ad_indices(const Call& call, Tensor offsets, Tensor indices,
                                  Tensor reordered_offsets, Tensor batch_offsets, int64_t ads,
                                  bool broadcast, int64_t size_after_broadcast) {
  indices = call.input_1d("cat_ad_indices", indices, kValueTypes);
  if (broadcast) call.expect_size("num_indices_after_broadcast", size_after_broadcast);
  const ListNames names{"cat_ad_offsets", "reordered_cat_ad_offsets", "num_ads_in_batch"};
  return reorder_lists(call, names, offsets, indices, reordered_offsets, batch_offsets, ads,
                       broadcast, broadcast ? size_after_broadcast : indices.numel());
}
FBGEMM_XPU_OPERATOR(
    reorder_batched_ad_indices,
    "reorder_batched_ad_indices(Tensor cat_ad_offsets, Tensor cat_ad_indices, "
    "Tensor reordered_cat_ad_offsets, Tensor batch_offsets, SymInt num_ads_in_batch, "
    "bool broadcast_indices=False, SymInt num_indices_after_broadcast=-1) -> Tensor");

}  // namespace
}  // namespace fbgemm_xpu
