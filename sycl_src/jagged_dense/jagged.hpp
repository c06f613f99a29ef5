// The checked offsets and sizes that relate one call's jagged and dense tensors.
#pragma once
#include <torch/headeronly/core/Dispatch_v2.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "jagged_dense/kernels.hpp"
#include "runtime/operator.hpp"

namespace fbgemm_xpu {
namespace {

// The bits of `value` as an element of `like`. Integers saturate.
uint64_t padding_bits(const Call& call, double value, const Tensor& like) {
  uint64_t bits = 0;
  const auto store = [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    T element;
    if constexpr (Limits::is_integer) {
      call.expect(!std::isnan(value), "padding_value to be a number for integer values, got nan");
      element = value >= Limits::max() ? Limits::max() : T(std::max<double>(value, Limits::min()));
    } else {
      element = T(value);
    }
    std::memcpy(&bits, &element, sizeof(T));
  };
  THO_DISPATCH_V2(like.scalar_type(), "padding_bits", AT_WRAP([&] { store(scalar_t{}); }),
                  AT_EXPAND(AT_ALL_TYPES), ScalarType::Half, ScalarType::BFloat16);
  return bits;
}

class Jagged {
 public:
  Jagged(const Call& call, const char* name, Tensors offsets)
      : call_(call), offsets_(std::move(offsets)) {
    call.expect(!offsets_.empty() && offsets_.size() <= kernels::kMaxJaggedDimensions, name,
                " to have 1 to 5 tensors, got ", offsets_.size());
    for (Tensor& each : offsets_) {
      each = call.offsets(name, each);
      call.expect_segments(name, each.numel());
    }
  }

  int64_t batch() const { return offsets_[0].numel() - 1; }
  const Tensor& innermost() const { return offsets_.back(); }

  // Checks `[batch][max_lengths...][width]`, and returns it contiguous.
  Tensor dense(const char* name, const Tensor& tensor, Dtypes dtypes, bool has_width = true) const {
    call_.check(name, tensor, dtypes, kernels::kDenseSizeBits);
    call_.expect_dimensions(name, tensor, 1 + offsets_.size() + has_width);
    call_.expect(tensor.size(0) == batch(), name, " to have a batch of ", batch(),
                 ", as the offsets give, got ", tensor.size(0));
    return made_contiguous(tensor);
  }

  // The same, for one that goes with these values.
  Tensor dense_for(const char* name, const Tensor& tensor, const Tensor& values) const {
    Tensor checked = dense(name, tensor, {values.scalar_type()});
    call_.expect(tensor.size(-1) == values.size(1), name, " to have a width of ", values.size(1),
                 ", like the jagged values, got ", tensor.size(-1));
    return checked;
  }

  kernels::JaggedLayout layout(const Tensor& values, const Tensor& dense) const {
    call_.expect_size("the jagged rows", values.size(0));
    call_.size_of("the dense lists", dense.sizes().slice(0, offsets_.size()));
    call_.size_of("a dense list", dense.sizes().slice(offsets_.size()));
    kernels::JaggedLayout made{.dimensions = uint32_t(offsets_.size()),
                               .rows = uint32_t(values.size(0)),
                               .width = uint32_t(row_width(values))};
    for (size_t i = 0; i < offsets_.size(); ++i)
      made.offsets[i] = buffer(offsets_[i]), made.max_lengths[i] = dense.size(i + 1);
    return made;
  }

  Tensor new_dense(const Tensor& like, Shape shape) const {
    return call_.output(like.scalar_type(), shape, kernels::kDenseSizeBits);
  }

  Tensor pad(const Tensor& values, Shape max_lengths, double padding = 0) const {
    Sizes shape{batch()};
    for (const Shape part : {max_lengths, values.sizes().slice(1)})
      shape.insert(shape.end(), part.begin(), part.end());
    const Tensor dense = new_dense(values, shape);
    kernels::pad(call_.stream(), layout(values, dense), buffer(values),
                 padding_bits(call_, padding, values), buffer(dense));
    return dense;
  }

  Tensor unpad(const Tensor& dense, int64_t rows) const {
    Sizes shape = dense.sizes().slice(offsets_.size()).vec();
    shape[0] = rows;
    const Tensor values = call_.output(dense, shape);
    kernels::unpad(call_.stream(), layout(values, dense), buffer(dense), buffer(values));
    return values;
  }

 private:
  const Call& call_;
  Tensors offsets_;
};

}  // namespace
}  // namespace fbgemm_xpu
