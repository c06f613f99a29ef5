// One call of an operator: checks its arguments, allocates its results and finds its stream.
#pragma once
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/runtime.hpp"
#include "runtime/types.hpp"

namespace fbgemm_xpu {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using Optional = std::optional<Tensor>;
using Tensors = std::vector<Tensor>;
using Sizes = std::vector<int64_t>;
using Dtypes = std::initializer_list<ScalarType>;
using Shape = torch::headeronly::IntHeaderOnlyArrayRef;

inline constexpr Dtypes kIndexTypes = {ScalarType::Int, ScalarType::Long};
inline constexpr Dtypes kFloatTypes = {ScalarType::Half, ScalarType::BFloat16, ScalarType::Float};
inline constexpr Dtypes kGradientTypes = {ScalarType::Half, ScalarType::BFloat16, ScalarType::Float,
                                          ScalarType::Double};
inline constexpr Dtypes kArithmeticTypes = {ScalarType::Int,   ScalarType::Long,
                                            ScalarType::Half,  ScalarType::BFloat16,
                                            ScalarType::Float, ScalarType::Double};
inline constexpr Dtypes kValueTypes = {ScalarType::Int, ScalarType::Long, ScalarType::Half,
                                       ScalarType::BFloat16, ScalarType::Float};

inline constexpr Dtypes kNumberTypes = {
    ScalarType::Byte, ScalarType::Char,     ScalarType::Short, ScalarType::Int,   ScalarType::Long,
    ScalarType::Half, ScalarType::BFloat16, ScalarType::Float, ScalarType::Double};

// `tensor` comes from a Call, so it is contiguous and within the size limit.
inline Buffer buffer(const Tensor& tensor) {
  using enum ScalarType;
  const ScalarType dtype = tensor.scalar_type();
  const bool is_float = dtype == Half || dtype == Float || dtype == Double;
  // Asking for a mutable pointer would make a copy-on-write input copy itself.
  return {const_cast<void*>(tensor.const_data_ptr()), uint32_t(tensor.numel()),
          uint16_t(tensor.element_size()),
          dtype == BFloat16 ? Encoding::kBFloat
          : is_float        ? Encoding::kFloat
                            : Encoding::kInteger};
}

inline Buffer buffer(const Optional& tensor) { return tensor ? buffer(*tensor) : Buffer{}; }

inline Tensor made_contiguous(const Tensor& tensor) {
  return tensor.is_contiguous() ? tensor : torch::stable::contiguous(tensor);
}

// The number of elements in each row of the first dimension, even if there is no row.
inline int64_t row_width(const Tensor& tensor) {
  int64_t width = 1;
  for (int64_t dimension = 1; dimension < tensor.dim(); ++dimension)
    width *= tensor.size(dimension);
  return width;
}

inline Sizes with_rows(const Tensor& tensor, int64_t rows) {
  Sizes shape = tensor.sizes().vec();
  shape.at(0) = rows;
  return shape;
}

class Call final : Workspace {
 public:
  Call(const std::string& name, torch::stable::Device device, Stream stream, Runtime& runtime)
      : name_(name), device_(device), stream_(stream), runtime_(runtime) {
    stream_.workspace = this;
  }
  Call(const Call&) = delete;

  const Stream& stream() const { return stream_; }

  // Throws "fbgemm::<operator>: expected <message>" unless `holds`.
  template <class... Parts>
  void expect(bool holds, const Parts&... message) const {
    if (!holds) fail("expected ", message...);
  }

  void check(const char* argument, const Tensor& tensor, Dtypes allowed,
             int size_bits = kSizeBits) const {
    const auto device = tensor.device();
    const ScalarType dtype = tensor.scalar_type();
    expect(device == device_, argument, " on ", device_, ", got ", device);
    expect(std::ranges::count(allowed, dtype), argument, " to have dtype ", allowed, ", got ",
           dtype);
    expect_size(argument, tensor.numel(), size_bits);
  }

  // Checks a tensor argument, and returns it contiguous.
  Tensor input(const char* argument, const Tensor& tensor, Dtypes allowed) const {
    check(argument, tensor, allowed);
    return made_contiguous(tensor);
  }

  Tensor input(const char* argument, const Tensor& tensor, Dtypes allowed,
               int64_t dimensions) const {
    Tensor checked = input(argument, tensor, allowed);
    expect_dimensions(argument, tensor, dimensions);
    return checked;
  }

  void expect_dimensions(const char* argument, const Tensor& tensor, int64_t dimensions) const {
    expect(tensor.dim() == dimensions, argument, " to have ", dimensions,
           dimensions == 1 ? " dimension" : " dimensions", ", got ", tensor.dim());
  }

  void expect_shape(const char* argument, const Tensor& tensor, Shape shape) const {
    expect(tensor.sizes().equals(shape), argument, " to have shape ", shape, ", got ",
           tensor.sizes());
  }

  // An input whose dtype and shape follow from other arguments.
  Tensor input_like(const char* argument, const Tensor& tensor, const Tensor& like,
                    Shape shape) const {
    Tensor checked = input(argument, tensor, {like.scalar_type()});
    expect_shape(argument, tensor, shape);
    return checked;
  }

  Tensor input_1d(const char* argument, const Tensor& tensor, Dtypes allowed) const {
    return input(argument, tensor, allowed, 1);
  }

  // `why` follows the number in the message.
  void expect_elements(const char* argument, const Tensor& tensor, int64_t size,
                       const char* why) const {
    expect(tensor.numel() == size, argument, " to have ", size, " elements, ", why, ", got ",
           tensor.numel());
  }

  // An input of any shape with `size` elements.
  Tensor input_sized(const char* argument, const Tensor& tensor, Dtypes allowed, int64_t size,
                     const char* why) const {
    Tensor checked = input(argument, tensor, allowed);
    expect_elements(argument, tensor, size, why);
    return checked;
  }

  Tensor offsets(const char* argument, const Tensor& tensor, Dtypes allowed = kIndexTypes) const {
    expect(tensor.numel() > 0, argument, " to have at least 1 element, got 0");
    return input_1d(argument, tensor, allowed);
  }

  // Checks a count of elements, such as an argument that gives a result's size.
  void expect_size(const char* what, int64_t size, int bits = kSizeBits) const {
    expect(size >= 0 && size >> bits == 0, what, " to be of size 0 to 2^", bits, " - 1, got ",
           size);
  }

  void expect_segments(const char* what, int64_t count) const {
    expect(count <= kMaxSegments, what, " to give at most 2^29 segments, got ", count);
  }

  // How many times `argument` holds `unit` entries.
  int64_t whole_multiple(const char* argument, int64_t entries, const char* unit_name,
                         int64_t unit) const {
    const int64_t multiple = unit > 0 ? entries / unit : 0;
    expect(unit >= 0 && multiple * unit == entries, argument, " to describe a multiple of ", unit,
           " lists (", unit_name, "), got ", entries);
    return multiple;
  }

  // The number of elements of a shape, which may come straight from the user.
  int64_t size_of(const char* what, Shape shape, int bits = kSizeBits) const {
    int64_t size = std::ranges::count(shape, 0) ? 0 : 1;
    for (const int64_t extent : shape) {
      expect_size(what, extent);
      expect_size(what, size *= extent, bits);
    }
    return size;
  }

  // An uninitialised, contiguous result with the dtype of `like`.
  Tensor output(const Tensor& like, Shape shape) const { return output(like.scalar_type(), shape); }

  Tensor output(ScalarType dtype, Shape shape, int size_bits = kSizeBits) const {
    const int64_t size = size_of("the result", shape, size_bits);
    Sizes strides(shape.size(), 1);
    for (size_t i = shape.size(); size && i-- > 1;) strides[i - 1] = strides[i] * shape[i];

    AtenTensorHandle made;  // stable::new_empty would add a boxed dispatch to every call
    if (aoti_torch_empty_strided(shape.size(), shape.data(), strides.data(), code(dtype),
                                 code(device_.type()), device_.index(), &made))
      fail("cannot allocate ", size * aoti_torch_dtype_element_size(code(dtype)), " bytes on ",
           device_, ", which may be out of memory");
    return Tensor(made);
  }

  // A result like `like`, but for the number of rows.
  Tensor output_rows(const Tensor& like, int64_t rows) const {
    return output(like, with_rows(like, rows));
  }

  // A result's size, from the last of `offsets`. It waits for the device.
  int64_t last_of(const Tensor& offsets) const {
    if (offsets.numel() == 0) return 0;
    int64_t size;
    const Tensor last = torch::stable::select(offsets, 0, -1);
    TORCH_ERROR_CODE_CHECK(aoti_torch_item_int64(last.get(), &size));
    runtime_.report_faults();  // after a fault, the size means nothing
    expect_size("the result", size);
    return size;
  }

  int64_t given_or_last(const char* argument, std::optional<int64_t> given,
                        const Tensor& offsets) const {
    if (!given) return last_of(offsets);
    expect_size(argument, *given);
    return *given;
  }

 private:
  Buffer scratch(int64_t size, uint32_t element_bytes) const override {
    return keep(output(element_bytes == 8 ? ScalarType::Long : ScalarType::Int, {size}));
  }

  void release(Buffer scratch) const override { kept_.erase(kept(scratch)); }

  Sorted sort(Buffer keys) const override {
    using torch::stable::detail::from, torch::stable::detail::to;
    std::array<StableIValue, 4> stack{from(*kept(keys)), from(std::optional(true)),
                                      from(int64_t(0)), from(false)};
    TORCH_ERROR_CODE_CHECK(
        torch_call_dispatcher("aten::sort", "stable", stack.data(), TORCH_ABI_VERSION));
    return {keep(to<Tensor>(stack[0])), keep(to<Tensor>(stack[1]))};
  }

  // torch's allocator reuses memory only in stream order, so the call need not outlive kernels.
  Buffer keep(Tensor tensor) const { return buffer(kept_.emplace_back(std::move(tensor))); }

  Tensors::iterator kept(Buffer scratch) const {
    return std::ranges::find(kept_, scratch.data,
                             [](const Tensor& each) { return buffer(each).data; });
  }

  // The number by which torch's C interface knows a dtype or a kind of device.
  template <class Enum>
  static int32_t code(Enum value) {
    return torch::stable::detail::to<int32_t>(torch::stable::detail::from(value));
  }

  template <class... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... message) const {
    std::ostringstream text;
    text << "fbgemm::" << name_ << ": ";
    (print(text, message), ...);
    throw std::runtime_error(text.str());
  }

  template <class T>
  static void print(std::ostream& text, const T& part) {
    text << part;
  }

  static void print(std::ostream& text, ScalarType dtype) {
    text << torch::headeronly::toString(dtype);
  }

  static void print(std::ostream& text, Dtypes dtypes) {
    for (const ScalarType& dtype : dtypes) {
      if (&dtype != dtypes.begin()) text << (&dtype + 1 == dtypes.end() ? " or " : ", ");
      print(text, dtype);
    }
  }

  static void print(std::ostream& text, Shape shape) {
    text << "[";
    for (const int64_t& extent : shape) text << (&extent == shape.begin() ? "" : ", ") << extent;
    text << "]";
  }

  static void print(std::ostream& text, torch::stable::Device device) {
    if (device.is_cpu())
      text << "cpu";
    else if (device.type() == torch::headeronly::DeviceType::XPU)
      text << "xpu:" << device.index();
    else
      text << "device " << device.index() << " of another kind";
  }

  const std::string& name_;
  torch::stable::Device device_;
  Stream stream_;
  Runtime& runtime_;
  mutable Tensors kept_;
};

}  // namespace fbgemm_xpu
