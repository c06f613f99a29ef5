// The checks, the result and the schema of torch.ops.fbgemm.scale.
#include "runtime/operator.hpp"
#include "scale/kernels.hpp"

namespace fbgemm_xpu {

static Tensor scale(const Call& call, Tensor values, double factor) {
  values = call.input("values", values, {ScalarType::Float});
  const Tensor scaled = call.output(values, values.sizes());
  kernels::scale(call.stream(), buffer(values), factor, buffer(scaled));
  return scaled;
}
FBGEMM_XPU_OPERATOR(scale, "scale(Tensor values, float factor) -> Tensor");

}  // namespace fbgemm_xpu
