// Checks and result shapes of the family that quantizes. As on CUDA, a name that says Float or Half
// for its input takes any of the three floating-point types.
#include "quantize/kernels.hpp"
#include "quantize/type_arguments.hpp"
#include "runtime/operator.hpp"

namespace fbgemm_xpu {
namespace {

using kernels::RowFormat;
using enum kernels::SparseType;
using enum ScalarType;

constexpr RowFormat kEightBit{RowFormat::kIntegers, 8, 4};

RowFormat fp8_rows(bool forward) {
  return {forward ? RowFormat::kFp8Forward : RowFormat::kFp8Backward, 8, 4};
}

RowFormat n_bit(const Call& call, int64_t bits, bool parameters_last = true) {
  call.expect(bits == 2 || bits == 4 || bits == 8, "bit_rate to be 2, 4 or 8, got ", bits);
  return {RowFormat::kIntegers, uint32_t(bits), 2, parameters_last};
}

// Rows run along the last dimension.
Sizes check_rows(const Call& call, const char* name, Tensor& input, Dtypes dtypes) {
  input = call.input(name, input, dtypes);
  call.expect(input.dim() > 0, name, " to have at least 1 dimension, got 0");
  call.expect_size(name, input.size(-1));
  return input.sizes().vec();
}

Tensor quantize(const Call& call, const char* name, Tensor input, RowFormat format) {
  Sizes shape = check_rows(call, name, input, kFloatTypes);
  // The parameters are aligned: floats by padding the codes, and halves by the caller.
  const int64_t width = shape.back(), per_parameter = 8 * format.parameter_bytes / format.bits;
  call.expect(format.parameter_bytes == 4 || width % per_parameter == 0, name,
              " to have a multiple of ", per_parameter, " columns, got ", width);
  shape.back() = ((width + per_parameter - 1) / per_parameter + 2) * format.parameter_bytes;
  const Tensor rows = call.output(Byte, shape);
  if (width == 0) return torch::stable::fill_(rows, 0);
  format.width = width, format.row_bytes = shape.back();
  kernels::quantize_rows(call.stream(), format, buffer(input), buffer(rows));
  return rows;
}

Tensor dequantize(const Call& call, Tensor input, RowFormat format, int64_t type) {
  Sizes shape = check_rows(call, "input", input, {Byte});
  const ScalarType dtype = output_dtype(call, type);
  format.row_bytes = shape.back();
  call.expect(format.row_bytes >= 2 * format.parameter_bytes, "input to have at least ",
              2 * format.parameter_bytes, " columns, got ", format.row_bytes);
  format.width = shape.back() = (shape.back() - 2 * format.parameter_bytes) * 8 / format.bits;
  const Tensor values = call.output(dtype, shape);
  kernels::dequantize_rows(call.stream(), format, buffer(input), buffer(values));
  return values;
}

Tensor to_8_bit(const Call& call, Tensor input) { return quantize(call, "t", input, kEightBit); }
FBGEMM_XPU_OPERATOR(to_8_bit, "FloatToFused8BitRowwiseQuantized(Tensor t) -> Tensor");
FBGEMM_XPU_OPERATOR(to_8_bit, "HalfToFused8BitRowwiseQuantized(Tensor t) -> Tensor");
FBGEMM_XPU_OPERATOR(to_8_bit, "FloatOrHalfToFused8BitRowwiseQuantized(Tensor t) -> Tensor");

template <int64_t kType>
Tensor from_8_bit_as(const Call& call, Tensor input) {
  return dequantize(call, input, kEightBit, kType);
}
FBGEMM_XPU_OPERATOR(from_8_bit_as<kFp32>,
                    "Fused8BitRowwiseQuantizedToFloat(Tensor input) -> Tensor");
FBGEMM_XPU_OPERATOR(from_8_bit_as<kFp16>,
                    "Fused8BitRowwiseQuantizedToHalf(Tensor input) -> Tensor");

Tensor from_8_bit(const Call& call, Tensor input, int64_t type, bool parameters_last, bool floats) {
  return dequantize(call, input, {RowFormat::kIntegers, 8, floats ? 4u : 2u, parameters_last},
                    type);
}
FBGEMM_XPU_OPERATOR(from_8_bit,
                    "Fused8BitRowwiseQuantizedToFloatOrHalf(Tensor input, int output_dtype=0, "
                    "bool scale_bias_last=True, bool quant_padding_float_type=True) -> Tensor");

Tensor to_n_bit(const Call& call, Tensor input, int64_t bits) {
  return quantize(call, "input", input, n_bit(call, bits));
}
FBGEMM_XPU_OPERATOR(to_n_bit,
                    "FloatToFusedNBitRowwiseQuantizedSBHalf(Tensor input, int bit_rate) -> Tensor");
FBGEMM_XPU_OPERATOR(to_n_bit,
                    "HalfToFusedNBitRowwiseQuantizedSBHalf(Tensor input, int bit_rate) -> Tensor");
FBGEMM_XPU_OPERATOR(
    to_n_bit, "FloatOrHalfToFusedNBitRowwiseQuantizedSBHalf(Tensor input, int bit_rate) -> Tensor");

template <int64_t kType>
Tensor from_n_bit_as(const Call& call, Tensor input, int64_t bits) {
  return dequantize(call, input, n_bit(call, bits), kType);
}
FBGEMM_XPU_OPERATOR(from_n_bit_as<kFp32>,
                    "FusedNBitRowwiseQuantizedSBHalfToFloat(Tensor input, int bit_rate) -> Tensor");
FBGEMM_XPU_OPERATOR(from_n_bit_as<kFp16>,
                    "FusedNBitRowwiseQuantizedSBHalfToHalf(Tensor input, int bit_rate) -> Tensor");

Tensor from_n_bit(const Call& call, Tensor input, int64_t bits, int64_t type,
                  bool parameters_last) {
  return dequantize(call, input, n_bit(call, bits, parameters_last), type);
}
FBGEMM_XPU_OPERATOR(from_n_bit,
                    "FusedNBitRowwiseQuantizedSBHalfToFloatOrHalf(Tensor input, int bit_rate, "
                    "int output_dtype=0, bool scale_bias_last=True) -> Tensor");

Tensor to_fp8_rows(const Call& call, Tensor input, bool forward) {
  return quantize(call, "t", input, fp8_rows(forward));
}
FBGEMM_XPU_OPERATOR(to_fp8_rows, "FloatToFP8RowwiseQuantized(Tensor t, bool forward) -> Tensor");

Tensor from_fp8_rows(const Call& call, Tensor input, bool forward, int64_t type) {
  return dequantize(call, input, fp8_rows(forward), type);
}
FBGEMM_XPU_OPERATOR(
    from_fp8_rows,
    "FP8RowwiseQuantizedToFloat(Tensor input, bool forward, int output_dtype=0) -> Tensor");

Tensor to_fp8(const Call& call, Tensor input, int64_t bits, int64_t bias, double largest) {
  input = call.input("input", input, kFloatTypes);
  const Tensor codes = call.output(Byte, input.sizes());
  kernels::to_fp8(call.stream(), fp8(call, bits, bias, largest), buffer(input), buffer(codes));
  return codes;
}
FBGEMM_XPU_OPERATOR(
    to_fp8,
    "FloatToHFP8Quantized(Tensor input, int ebits, int exponent_bias, float max_pos) -> Tensor");

Tensor from_fp8(const Call& call, Tensor input, int64_t bits, int64_t bias) {
  input = call.input("input", input, {Byte});
  const Tensor values = call.output(Float, input.sizes());
  kernels::from_fp8(call.stream(), fp8(call, bits, bias), buffer(input), buffer(values));
  return values;
}
FBGEMM_XPU_OPERATOR(from_fp8,
                    "HFP8QuantizedToFloat(Tensor input, int ebits, int exponent_bias) -> Tensor");

Tensor to_bfloat16(const Call& call, Tensor input) {
  input = call.input("input", input, kFloatTypes);
  const Tensor rounded = call.output(BFloat16, input.sizes());
  kernels::to_bfloat16(call.stream(), buffer(input), buffer(rounded));
  return rounded;
}
FBGEMM_XPU_OPERATOR(to_bfloat16, "FloatToBfloat16Quantized(Tensor input) -> Tensor");

Tensor from_bfloat16(const Call& call, Tensor input) {
  input = call.input("input", input, {BFloat16, Half});  // FBGEMM 1.6 keeps the bits in a Half
  const Tensor values = call.output(Float, input.sizes());
  kernels::from_bfloat16(call.stream(), buffer(input), buffer(values));
  return values;
}
FBGEMM_XPU_OPERATOR(from_bfloat16, "Bfloat16QuantizedToFloat(Tensor input) -> Tensor");

}  // namespace
}  // namespace fbgemm_xpu
