// Checks and result shapes of the family that reads embedding tables, and prepares their ids.
#include <bit>
#include <tuple>

#include "embedding_lookup/arguments.hpp"
#include "embedding_lookup/kernels.hpp"
#include "quantize/type_arguments.hpp"
#include "runtime/operator.hpp"

namespace fbgemm_xpu {
namespace {

using enum ScalarType;
using Number = std::optional<int64_t>;

// `scales` take the place of the sample weights, and may be given without pooling too.
void run(const Call& call, LookupArguments& arguments, kernels::Lookup lookup,
         const Optional& scales, const Tensor& result) {
  if (scales)
    lookup.sample_weights =
        arguments.sized("scales", *scales, {Float}, lookup.bags.ids.size, "one for each index");
  lookup.result = buffer(result);
  kernels::look_up(call.stream(), lookup);
}

Tensor look_up(const Call& call, Tensor tables, LookupTensors tensors, int64_t width,
               int64_t max_width, int64_t pooling, int64_t result_type, int64_t variable_size,
               Optional scales) {
  LookupArguments arguments(call);
  const kernels::Lookup lookup =
      arguments.training_lookup(tables, tensors, width, max_width, pooling);
  const ScalarType dtype = output_dtype(call, result_type);
  const Tensor result = lookup.bag_places ? call.output(dtype, {variable_size})
                                          : call.output(dtype, arguments.shape(lookup));
  run(call, arguments, lookup, scales, result);
  return result;
}
FBGEMM_XPU_OPERATOR(look_up,
                    "_embedding_lookup(Tensor weights, Tensor?[] tensors, SymInt total_D, "
                    "SymInt max_D, int pooling_mode, int output_dtype, SymInt vbe_output_size, "
                    "Tensor? scales) -> Tensor");

void look_up_into(const Call& call, Tensor result, Tensor tables, LookupTensors tensors,
                  int64_t width, int64_t max_width, int64_t pooling, Optional scales) {
  LookupArguments arguments(call);
  const kernels::Lookup lookup =
      arguments.training_lookup(tables, tensors, width, max_width, pooling);
  arguments.check_result("vbe_output", result, lookup);
  call.expect(result.is_contiguous() && arguments.is_aligned(result),
              "vbe_output to be contiguous and aligned to 16 bytes");
  run(call, arguments, lookup, scales, result);
}
FBGEMM_XPU_OPERATOR(look_up_into,
                    "_embedding_lookup_into(Tensor(a!) vbe_output, Tensor weights, "
                    "Tensor?[] tensors, SymInt total_D, SymInt max_D, int pooling_mode, "
                    "Tensor? scales) -> ()");

Tensor look_up_quantized(const Call& call, Tensor tables, Tensor managed, Tensor, Tensor starts,
                         Tensor types, Tensor columns, int64_t width, int64_t int2, int64_t int4,
                         int64_t int8, int64_t fp16, int64_t fp32, Tensor ids, Tensor offsets,
                         int64_t pooling, Optional sample_weights, int64_t result_type,
                         Optional cache, Optional, Number row_alignment, Number fp8_width,
                         Number exponent_bits, Number exponent_bias) {
  call.expect(managed.numel() == 0 && (!cache || cache->numel() == 0),
              "tables in device memory: managed memory (uvm_weights) and the row cache "
              "(lxu_cache_weights) are not supported");
  const int64_t alignment = row_alignment.value_or(16);
  call.expect(alignment >= 16 && alignment <= 4096 && std::has_single_bit(uint64_t(alignment)),
              "row_alignment to be a power of two from 16 to 4096, got ", alignment);
  if (sample_weights && sample_weights->numel() == 0) sample_weights.reset();
  if (sample_weights) {
    call.check("indice_weights", *sample_weights, kGradientTypes);
    if (sample_weights->scalar_type() != Float)
      sample_weights = torch::stable::to(*sample_weights, Float);
  }

  const int64_t widths[] = {
      fp32, fp16, int8, int4, int2, 0, fp8_width.value_or(0)};  // by SparseType
  LookupArguments arguments(call);
  kernels::Lookup lookup = arguments.lookup("dev_weights", tables, {Byte},
                                            {starts, columns, ids, offsets, sample_weights, {}, {}},
                                            width, std::ranges::max(widths), pooling);
  kernels::RowFormats formats{arguments.sized("weights_tys", types, {Byte}, starts.numel()), 0,
                              uint32_t(alignment)};
  for (size_t type = 0; type < std::size(widths); ++type)
    formats.present |= (widths[type] > 0) << type;
  call.expect(formats.present || lookup.width == 0,
              "a table of FP32, FP16, FP8, INT8, INT4 or INT2, but the widest of each has width 0");
  if (widths[kernels::kFp8] > 0)
    formats.fp8 = fp8(call, exponent_bits.value_or(-1), exponent_bias.value_or(-1));

  const Tensor result = call.output(output_dtype(call, result_type), arguments.shape(lookup));
  lookup.result = buffer(result);
  kernels::look_up_quantized(call.stream(), lookup, formats);
  return result;
}
FBGEMM_XPU_OPERATOR(
    look_up_quantized,
    "int_nbit_split_embedding_codegen_lookup_function(Tensor dev_weights, Tensor uvm_weights, "
    "Tensor weights_placements, Tensor weights_offsets, Tensor weights_tys, Tensor D_offsets, "
    "SymInt total_D, int max_int2_D, int max_int4_D, int max_int8_D, int max_float16_D, "
    "int max_float32_D, Tensor indices, Tensor offsets, int pooling_mode, Tensor? indice_weights, "
    "int output_dtype=1, Tensor? lxu_cache_weights=None, Tensor? lxu_cache_locations=None, "
    "int? row_alignment=None, int? max_float8_D=0, int? fp8_exponent_bits=-1, "
    "int? fp8_exponent_bias=-1) -> Tensor");

// The arguments that have no name here choose among FBGEMM's own kernels.
void check_bounds(const Call& call, Tensor rows, Tensor ids, Tensor offsets, int64_t mode,
                  Tensor warnings, Optional sample_weights, Optional first_bags, int64_t, Optional,
                  int64_t, int64_t, int64_t, bool) {
  call.expect(mode >= 0 && mode <= 2,
              "bounds_check_mode to be 0 (FATAL), 1 (WARNING) or 2 (IGNORE), got ", mode);
  rows = call.input_1d("rows_per_table", rows, {Long});
  call.check("warning", warnings, {Long});
  call.expect_elements("warning", warnings, 1, "the count");
  if (sample_weights && sample_weights->numel())
    call.expect_elements("weights", *sample_weights, ids.numel(), "one for each index");
  const Tensor checked_ids = call.input_1d("indices", ids, kIndexTypes),
               checked_offsets = call.offsets("offsets", offsets);
  if (rows.numel() == 0 || offsets.numel() == 1) return;

  LookupArguments arguments(call);
  kernels::check_bounds(call.stream(),
                        arguments.bags(checked_ids, checked_offsets, rows.numel(), first_bags),
                        buffer(rows), kernels::BoundsMode(mode), buffer(warnings));
  if (!ids.is_contiguous()) torch::stable::copy_(ids, checked_ids);
  if (!offsets.is_contiguous()) torch::stable::copy_(offsets, checked_offsets);
}
FBGEMM_XPU_OPERATOR(
    check_bounds,
    "bounds_check_indices(Tensor rows_per_table, Tensor(a!) indices, Tensor(b!) offsets, "
    "int bounds_check_mode, Tensor(c!) warning, Tensor(d!)? weights=None, Tensor? B_offsets=None, "
    "SymInt max_B=-1, Tensor? b_t_map=None, int info_B_num_bits=-1, int info_B_mask=-1, "
    "int bounds_check_version=1, bool prefetch_pipeline=False) -> ()");

template <bool kHashed>
Tensor remap(const Call& call, Tensor ids, Tensor offsets, Tensor maps, Tensor starts) {
  const char* const name = kHashed ? "hash_table" : "index_remappings";
  starts =
      call.offsets(kHashed ? "hash_table_offsets" : "index_remappings_offsets", starts, {Long});
  LookupArguments arguments(call);
  const kernels::Storage storage = arguments.storage(name, maps, kIndexTypes, buffer(starts));
  call.expect_dimensions(name, maps, 1 + kHashed);
  if (kHashed) call.expect_shape(name, maps, {maps.size(0), 2});
  const kernels::Bags bags = arguments.bags(ids, offsets, starts.numel() - 1);
  const Tensor remapped = call.output(ids, ids.sizes());
  kernels::remap_ids(call.stream(), bags, storage, kHashed, buffer(remapped));
  return remapped;
}
FBGEMM_XPU_OPERATOR(remap<false>,
                    "pruned_array_lookup(Tensor indices, Tensor offsets, Tensor index_remappings, "
                    "Tensor index_remappings_offsets) -> Tensor");
FBGEMM_XPU_OPERATOR(remap<true>,
                    "pruned_hashmap_lookup(Tensor indices, Tensor offsets, Tensor hash_table, "
                    "Tensor hash_table_offsets) -> Tensor");

// How many of 32 bits are left for a bag's sample beside its feature, and their mask.
std::tuple<int64_t, int64_t> sample_bits(const Call& call, Tensor, int64_t batch,
                                         int64_t features) {
  call.expect(features > 0 && features <= kMaxElements, "T to be 1 to 2^31 - 1, got ", features);
  const int64_t bits = 32 - std::bit_width(uint64_t(features)), mask = (int64_t(1) << bits) - 1;
  call.expect(batch > 0 && batch <= mask, "B to be 1 to ", mask, " for ", features,
              " features, got ", batch);
  return {bits, mask};
}
FBGEMM_XPU_OPERATOR(sample_bits, "get_infos_metadata(Tensor unused, int B, int T) -> (int, int)");

std::tuple<Tensor, Tensor> place_bags(const Call& call, Tensor first_bags, Tensor first_of_ranks,
                                      Tensor block_places, Tensor columns, int64_t width,
                                      bool one_width, int64_t, int64_t bits, int64_t bags,
                                      Optional given_places) {
  LookupArguments arguments(call);
  first_bags = call.offsets("B_offsets", first_bags);
  first_of_ranks = call.input("B_offsets_rank_per_feature", first_of_ranks, kIndexTypes, 2);
  const int64_t features = first_bags.numel() - 1, ranks = first_of_ranks.size(1) - 1;
  call.expect(features > 0 && ranks > 0, "at least 1 feature and 1 rank, got ", features, " and ",
              ranks);
  call.expect_shape("B_offsets_rank_per_feature", first_of_ranks, {features, ranks + 1});
  call.expect(bits >= 0 && bits <= 32, "info_B_num_bits to be 0 to 32, got ", bits);
  kernels::VariableBatch batch{
      .features = uint32_t(features),
      .ranks = uint32_t(ranks),
      .first_bags = buffer(first_bags),
      .first_of_ranks = buffer(first_of_ranks),
      .block_places = arguments.sized("output_offsets_feature_rank", block_places, {Long},
                                      ranks * features + 1, "one more than ranks times features"),
      .width = uint32_t(width),
      .sample_bits = uint32_t(bits)};
  if (given_places)
    batch.block_places = arguments.keep(
        call.input_like("vbe_output_offsets", *given_places, block_places, {ranks, features}));
  if (one_width)
    call.expect_size("D", width);
  else
    batch.columns = arguments.sized("D_offsets", columns, kIndexTypes, features + 1,
                                    "one more than the features");
  const Tensor places = call.output(Long, {bags}), labels = call.output(Int, {bags});
  kernels::place_bags(call.stream(), batch, buffer(places), buffer(labels));
  return {places, labels};
}
FBGEMM_XPU_OPERATOR(place_bags,
                    "generate_vbe_metadata(Tensor B_offsets, Tensor B_offsets_rank_per_feature, "
                    "Tensor output_offsets_feature_rank, Tensor D_offsets, int D, bool nobag, "
                    "SymInt max_B_feature_rank, int info_B_num_bits, SymInt total_B, "
                    "Tensor? vbe_output_offsets=None) -> (Tensor, Tensor)");

}  // namespace
}  // namespace fbgemm_xpu
