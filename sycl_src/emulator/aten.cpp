// What libtorch_xpu provides. Device memory is host-visible here, so each of torch's own operators
// runs its CPU kernel on aliases of the XPU tensors. Operators are registered one by one, not as a
// fallback, so an fbgemm operator never runs on the CPU.
#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/detail/XPUHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include "emulator/emulator.hpp"

namespace fbgemm_xpu::emulator {
namespace {

using namespace at;
using torch::jit::Stack;
constexpr DispatchKeySet kCpuKey(DispatchKey::CPU), kXpuKey(DispatchKey::XPU);

struct Hooks final : XPUHooksInterface {
  static const auto& guard() { return *c10::impl::getDeviceGuardImpl(kXPU); }

  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasXPU() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  std::string showConfig() const override { return "  - emulated XPU\n"; }
  DeviceIndex deviceCount() const override { return guard().deviceCount(); }
  DeviceIndex getNumGPUs() const override { return deviceCount(); }
  DeviceIndex getCurrentDevice() const override { return guard().getDevice().index(); }
  DeviceIndex current_device() const override { return getCurrentDevice(); }
  void deviceSynchronize(DeviceIndex device) const override { guard().synchronizeDevice(device); }
  Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
};

Tensor empty_xpu(IntArrayRef size, std::optional<ScalarType> dtype, std::optional<Layout>,
                 std::optional<Device> device, std::optional<bool>,
                 std::optional<MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(size, c10::GetAllocator(kXPU), kXpuKey,
                                   c10::dtype_or_default(dtype), format);
}

Tensor empty_strided_xpu(IntArrayRef size, IntArrayRef stride, std::optional<ScalarType> dtype,
                         std::optional<Layout>, std::optional<Device> device, std::optional<bool>) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(size, stride, c10::GetAllocator(kXPU), kXpuKey,
                                           c10::dtype_or_default(dtype));
}

Storage make_storage(size_t bytes, DataPtr data, Allocator* allocator) {
  return Storage(Storage::use_byte_size_t(), bytes, std::move(data), allocator, /*resizable=*/true);
}

DataPtr upload(const Storage& cpu) {
  DataPtr data = c10::GetAllocator(kXPU)->allocate(cpu.nbytes());
  if (cpu.nbytes()) std::memcpy(data.get(), cpu.data(), cpu.nbytes());
  return data;
}

// The alias owns a reference, so that an asynchronous collective keeps the memory alive.
Storage alias_on_cpu(const Storage& xpu) {
  const auto release = [](void* owner) { delete static_cast<Storage*>(owner); };
  return make_storage(xpu.nbytes(), {xpu.mutable_data(), new Storage(xpu), release, Device(kCPU)},
                      c10::GetCPUAllocator());
}

Tensor shaped_like(const Tensor& model, Storage storage, DispatchKeySet key) {
  Tensor made = at::detail::make_tensor<TensorImpl>(std::move(storage), key, model.dtype());
  made.unsafeGetTensorImpl()->set_sizes_and_strides(model.sizes(), model.strides(),
                                                    model.storage_offset());
  made._set_conj(model.is_conj());
  made._set_neg(model.is_neg());
  return made;
}

template <class Function>
IValue map_tensors(const IValue& value, const Function& function) {
  if (value.isTensor())
    return value.toTensor().defined() ? IValue(function(value.toTensor())) : value;
  if (!value.isList()) return value;
  c10::impl::GenericList mapped(value.toList().elementType());
  for (const IValue& item : value.toListRef()) mapped.push_back(map_tensors(item, function));
  return mapped;
}

// Carries one call's arguments to the CPU, and its results back.
class CpuCall {
 public:
  explicit CpuCall(const std::string& name)
      : name_(name),
        may_mix_devices_(name == "aten::copy_" || name == "aten::index" ||
                         name == "aten::_index_put_impl_") {}

  IValue to_cpu(const IValue& argument) {
    if (!argument.isDevice() || !argument.toDevice().is_xpu())
      return map_tensors(argument, [&](const Tensor& tensor) { return alias_of(tensor); });
    use(argument.toDevice());
    return Device(kCPU);
  }

  // resize_ and out= operators may have reshaped or regrown an alias.
  void adopt_resizes() const {
    for (const auto& [xpu, alias] : aliases_) {
      if (alias.storage().nbytes() > xpu.storage().nbytes()) {
        const c10::DeviceGuard guard(xpu.device());
        xpu.storage().set_data_ptr_noswap(upload(alias.storage()));
        xpu.storage().set_nbytes(alias.storage().nbytes());
      }
      if (xpu.sizes() != alias.sizes() || xpu.strides() != alias.strides())
        xpu.unsafeGetTensorImpl()->set_sizes_and_strides(alias.sizes(), alias.strides());
    }
  }

  IValue to_xpu(const IValue& result, bool is_an_input) const {
    const c10::OptionalDeviceGuard guard(device_);
    return map_tensors(result, [&](const Tensor& tensor) -> Tensor {
      for (const auto& [xpu, alias] : aliases_)
        if (alias.is_same(tensor)) return xpu;
      if (is_an_input) return tensor;
      if (tensor.is_sparse()) return tensor.to(*device_);
      const Storage& cpu = tensor.storage();
      return shaped_like(tensor, make_storage(cpu.nbytes(), upload(cpu), c10::GetAllocator(kXPU)),
                         kXpuKey);
    });
  }

 private:
  void use(Device device) {
    if (device_ == device) return;
    TORCH_CHECK(may_mix_devices_ || !device_, name_, kMixedDevices, *device_, " and ", device);
    wait_for_current_stream(device.index());
    if (!device_) device_ = device;
  }

  Tensor alias_of(const Tensor& tensor) {
    if (!tensor.is_xpu()) {
      TORCH_CHECK(may_mix_devices_ || tensor.dim() == 0, name_, kMixedDevices, "xpu and ",
                  tensor.device());
      return tensor;
    }
    use(tensor.device());
    Storage storage;
    for (const auto& [xpu, alias] : aliases_) {
      if (xpu.is_same(tensor)) return alias;
      if (xpu.storage().is_alias_of(tensor.storage())) storage = alias.storage();
    }
    if (!storage) storage = alias_on_cpu(tensor.storage());
    return aliases_.emplace_back(tensor, shaped_like(tensor, storage, kCpuKey)).second;
  }

  static constexpr const char* kMixedDevices =
      ": Expected all tensors to be on the same device, but found ";
  const std::string& name_;
  bool may_mix_devices_;
  std::optional<Device> device_;
  std::vector<std::pair<Tensor, Tensor>> aliases_;
};

void run_on_cpu(const c10::OperatorHandle& op, Stack* stack) {
  const size_t base = stack->size() - op.schema().arguments().size();
  CpuCall call(op.schema().name());
  for (size_t i = base; i < stack->size(); ++i) (*stack)[i] = call.to_cpu((*stack)[i]);
  {
    const AutoDispatchBelowADInplaceOrView below_autograd;
    op.redispatchBoxed(kCpuKey, stack);
  }
  call.adopt_resizes();
  for (size_t i = base; i < stack->size(); ++i)
    (*stack)[i] = call.to_xpu((*stack)[i], op.schema().returns()[i - base].alias_info());
}

// Views and set_ touch only metadata, so their CPU kernels work on any device.
void run_in_place(const c10::OperatorHandle& op, Stack* stack) {
  op.redispatchBoxed(kCpuKey, stack);
}

bool touches_only_metadata(const c10::FunctionSchema& schema) {
  const auto* alias = schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
  return (alias && !alias->isWrite()) || schema.name() == "aten::is_set_to" ||
         (schema.name() == "aten::set_" && !schema.overload_name().empty());
}

// A sparse tensor's kernels reach its indices and values through dense operators, or on the host.
void run_sparse(const c10::OperatorHandle& op, Stack* stack) {
  wait_for_current_stream(Hooks::guard().getDevice().index());
  op.redispatchBoxed(DispatchKeySet(DispatchKey::SparseCPU), stack);
}

torch::Library& xpu_library(const char* space, DispatchKey key = DispatchKey::XPU) {
  return *new torch::Library(torch::Library::IMPL, space, key, __FILE__, __LINE__);
}

void mirror_cpu_kernels(const std::string& space) {
  torch::Library& library = xpu_library(space.c_str());
  torch::Library& sparse = xpu_library(space.c_str(), DispatchKey::SparseXPU);
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const auto& id : dispatcher.getAllOpNames()) {
    if (!id.name.starts_with(space + "::")) continue;
    const auto op = dispatcher.findSchema(id);
    if (op && op->hasKernelForDispatchKey(DispatchKey::SparseCPU) &&
        !op->hasKernelForDispatchKey(DispatchKey::SparseXPU))
      sparse.impl(c10::toString(id).c_str(),
                  torch::CppFunction::makeFromBoxedFunction<&run_sparse>());
    if (!op || op->hasKernelForDispatchKey(DispatchKey::XPU)) continue;
    if (!op->hasKernelForDispatchKey(DispatchKey::CPU) && id.name != "aten::copy_") continue;
    library.impl(c10::toString(id).c_str(),
                 touches_only_metadata(op->schema())
                     ? torch::CppFunction::makeFromBoxedFunction<&run_in_place>()
                     : torch::CppFunction::makeFromBoxedFunction<&run_on_cpu>());
  }
}

}  // namespace

extern "C" void emulator_install() {
  install_devices();
  // torch reads its registry of hooks once, possibly before now. The object that it keeps is only a
  // vtable pointer, so it can be rebuilt in place.
  static_assert(sizeof(Hooks) == sizeof(XPUHooksInterface));
  new (const_cast<XPUHooksInterface*>(&at::detail::getXPUHooks())) Hooks;
  // torch allows one accelerator, so a CUDA build has to forget CUDA.
  new (const_cast<CUDAHooksInterface*>(&at::detail::getCUDAHooks())) CUDAHooksInterface;

  torch::Library& aten = xpu_library("aten");
  aten.impl("empty.memory_format", &empty_xpu);
  aten.impl("empty_strided", &empty_strided_xpu);
  aten.impl("record_stream", [](Tensor&, c10::Stream) {});
  mirror_cpu_kernels("aten");
  mirror_cpu_kernels("c10d");
}

}  // namespace fbgemm_xpu::emulator
