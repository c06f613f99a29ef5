// Checks the arguments that the lookups and their gradients share.
#pragma once
#include "embedding_lookup/lookup.hpp"
#include "runtime/call.hpp"

namespace fbgemm_xpu {

// weights_offsets, D_offsets, indices, offsets, indice_weights, B_offsets and row_output_offsets.
using LookupTensors = std::vector<Optional>;

class LookupArguments {
 public:
  static constexpr int kStorageBits = 62;
  static constexpr int64_t kMaxWidth = 1 << 24;

  explicit LookupArguments(const Call& call) : call_(call) {}

  // A contiguous copy lives as long as this object.
  Buffer keep(const Tensor& tensor) { return buffer(kept_.emplace_back(tensor)); }

  Buffer sized(const char* name, const Tensor& tensor, Dtypes dtypes, int64_t size,
               const char* why = "one for each feature") {
    return keep(call_.input_sized(name, tensor, dtypes, size, why));
  }

  // Kernels read rows 16 bytes at a time.
  static bool is_aligned(const Tensor& tensor) {
    return uintptr_t(tensor.const_data_ptr()) % 16 == 0;
  }

  kernels::Storage storage(const char* name, const Tensor& tensor, Dtypes dtypes, Buffer starts,
                           bool written = false) {
    call_.check(name, tensor, dtypes, kStorageBits);
    const bool usable = tensor.is_contiguous() && is_aligned(tensor);
    call_.expect(usable || !written, name,
                 " to be contiguous and aligned to 16 bytes, as it is updated in place");
    return {keep(usable ? tensor : copy_of(tensor)), uint64_t(tensor.numel()), starts};
  }

  kernels::Bags bags(const Tensor& ids, const Tensor& offsets, int64_t features,
                     const Optional& first_bags = {}) {
    call_.expect(features > 0, "at least 1 feature, got ", features);
    kernels::Bags bags{keep(call_.input_1d("indices", ids, kIndexTypes)),
                       keep(call_.offsets("offsets", offsets)), uint32_t(features)};
    if (first_bags)
      bags.first_bags =
          sized("B_offsets", *first_bags, kIndexTypes, features + 1, "one more than the features");
    else
      call_.whole_multiple("offsets", offsets.numel() - 1, "the features", features);
    return bags;
  }

  // All but the result.
  kernels::Lookup lookup(const char* name, const Tensor& tables, Dtypes dtypes,
                         const LookupTensors& tensors, int64_t width, int64_t max_width,
                         int64_t pooling, bool written = false) {
    call_.expect(tensors.size() == 7 && tensors[0] && tensors[1] && tensors[2] && tensors[3] &&
                     bool(tensors[5]) == bool(tensors[6]),
                 "the 7 tensors of a lookup");
    call_.expect(pooling >= 0 && pooling <= 2,
                 "pooling_mode to be 0 (SUM), 1 (MEAN) or 2 (NONE), got ", pooling);
    call_.expect(max_width >= 0 && max_width <= kMaxWidth, "max_D to be 0 to 2^24, got ",
                 max_width);
    call_.expect_size("total_D", width);
    const Buffer starts = keep(call_.input_1d("weights_offsets", *tensors[0], {ScalarType::Long}));
    kernels::Lookup lookup{.tables = storage(name, tables, dtypes, starts, written),
                           .bags = bags(*tensors[2], *tensors[3], starts.size, tensors[5]),
                           .pooling = kernels::Pooling(pooling),
                           .columns = sized("D_offsets", *tensors[1], kIndexTypes, starts.size + 1,
                                            "one more than the features"),
                           .max_width = uint32_t(max_width)};
    const bool pooled = lookup.pooling != kernels::Pooling::kNone;
    lookup.stride = lookup.width = pooled ? width : max_width;
    call_.expect(pooled || !tensors[4], "no indice_weights with pooling_mode NONE");
    call_.expect(pooled || !tensors[5], "a pooling_mode other than NONE with variable batches");
    if (tensors[4])
      lookup.sample_weights = sized("indice_weights", *tensors[4], {ScalarType::Float},
                                    lookup.bags.ids.size, "one for each index");
    if (tensors[6])
      lookup.bag_places = sized("row_output_offsets", *tensors[6], kIndexTypes,
                                lookup.bags.offsets.size - 1, "one for each bag");
    return lookup;
  }

  kernels::Lookup training_lookup(const Tensor& tables, const LookupTensors& tensors, int64_t width,
                                  int64_t max_width, int64_t pooling, bool written = false) {
    call_.expect(max_width % 4 == 0 && width % 4 == 0, "widths that are multiples of 4, got max_D ",
                 max_width, " and total_D ", width);
    return lookup("weights", tables, {ScalarType::Half, ScalarType::Float}, tensors, width,
                  max_width, pooling, written);
  }

  // Of the result, unless the batches vary.
  static std::array<int64_t, 2> shape(const kernels::Lookup& lookup) {
    const kernels::Bags& bags = lookup.bags;
    return {lookup.pooling == kernels::Pooling::kNone ? bags.ids.size
                                                      : (bags.offsets.size - 1) / bags.features,
            lookup.width};
  }

  void check_result(const char* name, const Tensor& result, const kernels::Lookup& lookup) const {
    call_.check(name, result, kFloatTypes);
    lookup.bag_places ? call_.expect_dimensions(name, result, 1)
                      : call_.expect_shape(name, result, shape(lookup));
  }

  // Columns of a wider matrix, as `torch.cat` hands back, are read where they are.
  void add_gradient(kernels::Lookup& lookup, const Tensor& grad) {
    check_result("grad_output", grad, lookup);
    const int64_t extent =
        grad.dim() == 2 && grad.numel() ? (grad.size(0) - 1) * grad.stride(0) + grad.size(1) : 0;
    const bool rows_are_usable =
        extent && extent <= kMaxElements && grad.stride(1) == 1 && grad.stride(0) % 4 == 0;
    const bool usable = is_aligned(grad) && (rows_are_usable || grad.is_contiguous());
    lookup.result = keep(usable ? grad : copy_of(grad));
    if (usable && rows_are_usable) lookup.result.size = extent, lookup.stride = grad.stride(0);
  }

 private:
  Tensor copy_of(const Tensor& tensor) const {
    return tensor.is_contiguous() ? torch::stable::clone(tensor) : made_contiguous(tensor);
  }

  const Call& call_;
  Tensors kept_;
};

}  // namespace fbgemm_xpu
