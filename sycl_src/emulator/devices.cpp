// What libc10_xpu provides: devices, streams, events and memory, here on the SYCL CPU device.
#include <c10/core/Allocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/xpu/XPUStream.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <mutex>

#include "emulator/emulator.hpp"

namespace c10::xpu {
namespace {

constexpr int kDevices = 2;  // both are the one CPU device, with queues of their own
constexpr int kStreams = 8;  // for each device; 0 is the default stream

sycl::device cpu_device() {
  try {
    return sycl::device(sycl::cpu_selector_v);
  } catch (const sycl::exception& error) {
    TORCH_CHECK(false, "The emulator cannot start the OpenCL CPU driver: ", error.what(),
                "\nFix: Unset ONEAPI_DEVICE_SELECTOR, or use the compiler from "
                "`fbgemm-xpu-jit install-compiler --force`.");
  }
}

struct Sycl {
  sycl::device device = cpu_device();
  sycl::context context{device};
  std::vector<sycl::queue> queues;

  Sycl() {
    for (int i = 0; i < kDevices * kStreams; ++i)
      queues.emplace_back(context, device, sycl::property::queue::in_order());
  }
};

// Started at first use, as a real device is, so that a process may fork after the import.
Sycl& started() {
  static auto* state = new Sycl;  // leaked: tensors outlive static destructors
  return *state;
}

thread_local DeviceIndex this_device = 0;
thread_local StreamId this_stream[kDevices] = {};

DeviceIndex resolve(DeviceIndex device) {
  if (device == -1) return this_device;
  check_device_index(device);
  return device;
}

XPUStream stream_at(DeviceIndex device, StreamId id) {
  return XPUStream(Stream(Stream::UNSAFE, Device(kXPU, device), id));
}

// A queued kernel may still use a dropped block, so blocks are freed in batches, on idle queues.
class UsmAllocator final : public Allocator {
 public:
  DataPtr allocate(size_t bytes) override {
    const Device device(kXPU, this_device);
    if (bytes == 0) return {nullptr, device};
    free_dropped(bytes);
    void* block = sycl::aligned_alloc_shared(64, bytes, started().device, started().context);
    TORCH_CHECK_WITH(OutOfMemoryError, block, "emulated XPU: cannot allocate ", bytes, " bytes");
    std::memset(block, 0xFF, bytes);  // unwritten memory reads as NaN or -1
    return {block, block, &drop, device};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    getCurrentXPUStream().queue().memcpy(to, from, bytes).wait();
  }

 private:
  static constexpr size_t kOverhead = 4096, kFreeIfIdle = 64 << 20, kFreeAnyway = 1 << 30;
  static inline std::mutex mutex_;
  static inline auto& dropped_ = *new std::vector<void*>;
  static inline size_t allocated_since_ = 0;

  static void drop(void* block) {
    const std::lock_guard lock(mutex_);
    dropped_.push_back(block);
  }

  static void free_dropped(size_t about_to_allocate) {
    auto& queues = started().queues;
    std::unique_lock lock(mutex_);
    allocated_since_ += about_to_allocate + kOverhead;
    if (allocated_since_ < kFreeIfIdle) return;
    if (allocated_since_ < kFreeAnyway &&
        !std::ranges::all_of(queues, &sycl::queue::ext_oneapi_empty))
      return;
    allocated_since_ = 0;
    const auto batch = std::exchange(dropped_, {});
    lock.unlock();
    for (auto& queue : queues) queue.wait();
    for (void* block : batch) sycl::free(block, started().context);
  }
};

struct Guard final : impl::DeviceGuardImplInterface {
  static sycl::queue& queue(Stream stream) { return XPUStream(stream).queue(); }
  static sycl::event& event(void* handle) { return *static_cast<sycl::event*>(handle); }

  DeviceType type() const override { return kXPU; }
  DeviceIndex deviceCount() const noexcept override { return kDevices; }
  Device getDevice() const override { return {kXPU, this_device}; }
  Device exchangeDevice(Device device) const override {
    return {kXPU, exchange_device(device.index())};
  }
  void setDevice(Device device) const override { set_device(device.index()); }
  void uncheckedSetDevice(Device device) const noexcept override { this_device = device.index(); }
  void synchronizeDevice(DeviceIndex device) const override { syncStreamsOnDevice(device); }

  Stream getStream(Device device) const override { return getCurrentXPUStream(device.index()); }
  Stream getDefaultStream(Device device) const override {
    return stream_at(resolve(device.index()), 0);
  }
  Stream getNewStream(Device device, int) const override {
    return getStreamFromPool(0, device.index());
  }
  Stream getStreamFromGlobalPool(Device device, bool) const override {
    return getNewStream(device, 0);
  }
  Stream exchangeStream(Stream stream) const override {
    Stream old = getStream(stream.device());
    setCurrentXPUStream(XPUStream(stream));
    return old;
  }
  bool queryStream(const Stream& stream) const override { return XPUStream(stream).query(); }
  void synchronizeStream(const Stream& stream) const override { queue(stream).wait_and_throw(); }

  void record(void** handle, const Stream& stream, DeviceIndex, EventFlag) const override {
    if (!*handle) *handle = new sycl::event;
    event(*handle) = queue(stream).ext_oneapi_submit_barrier();
  }
  void block(void* handle, const Stream& stream) const override {
    if (handle)
      queue(stream).submit([&](sycl::handler& handler) {
        handler.depends_on(event(handle));
        handler.host_task([] {});
      });
  }
  bool queryEvent(void* handle) const override {
    return !handle || event(handle).get_info<sycl::info::event::command_execution_status>() ==
                          sycl::info::event_command_status::complete;
  }
  void synchronizeEvent(void* handle) const override {
    if (handle) event(handle).wait_and_throw();
  }
  void destroyEvent(void* handle, DeviceIndex) const noexcept override {
    delete static_cast<sycl::event*>(handle);
  }
};

}  // namespace

DeviceIndex device_count() { return kDevices; }
DeviceIndex current_device() { return this_device; }
void set_device(DeviceIndex device) { this_device = resolve(device); }
DeviceIndex exchange_device(DeviceIndex device) {
  return std::exchange(this_device, resolve(device));
}
sycl::device& get_raw_device(DeviceIndex) { return started().device; }
sycl::context& get_device_context() { return started().context; }

sycl::queue& XPUStream::queue() const {
  return started().queues.at(device_index() * kStreams + id());
}
XPUStream getCurrentXPUStream(DeviceIndex device) {
  return stream_at(resolve(device), this_stream[resolve(device)]);
}
void setCurrentXPUStream(XPUStream stream) { this_stream[stream.device_index()] = stream.id(); }
XPUStream getStreamFromPool(int, DeviceIndex device) {
  static std::atomic<unsigned> next{0};
  return stream_at(resolve(device), 1 + next++ % (kStreams - 1));
}
void syncStreamsOnDevice(DeviceIndex device) {
  for (int id = 0; id < kStreams; ++id) stream_at(resolve(device), id).queue().wait_and_throw();
}

// The limits are a small GPU's. The CPU's would let through launches that no GPU accepts.
void get_device_properties(DeviceProp* properties, DeviceIndex) {
  properties->name = "emulated XPU";
  properties->max_work_group_size = 1024;
  properties->sub_group_sizes = {16, 32};
  properties->max_num_sub_groups = 64;
  properties->local_mem_size = 64 << 10;
  properties->global_mem_cache_size = 1 << 20;
  properties->global_mem_size = size_t(8) << 30;
  properties->max_compute_units = properties->gpu_eu_count = 16;
  properties->gpu_eu_count_per_subslice = properties->gpu_hw_threads_per_eu = 8;
  properties->gpu_eu_simd_width = 16;
  properties->has_fp16 = properties->has_fp64 = properties->has_atomic64 = true;
}

// Keeps a stream busy until emulator_release. The time limit turns a deadlock into a late result.
extern "C" std::promise<void>* emulator_hold(int device, int stream) {
  auto* gate = new std::promise<void>;
  stream_at(device, stream).queue().submit([&](sycl::handler& handler) {
    handler.host_task(
        [opened = gate->get_future().share()] { opened.wait_for(std::chrono::seconds(20)); });
  });
  return gate;
}

extern "C" void emulator_release(std::promise<void>* gate) {
  gate->set_value();
  delete gate;
}

}  // namespace c10::xpu

// From libtorch_xpu. Its header, ATen/xpu/XPUContext.h, is slow to compile.
namespace at::xpu {
using c10::DeviceIndex, c10::xpu::DeviceProp;

DeviceProp* getDeviceProperties(DeviceIndex device) {
  static DeviceProp* const properties = [&] {
    auto* made = new DeviceProp{};
    get_device_properties(made, device);
    return made;
  }();
  return properties;
}
}  // namespace at::xpu

namespace fbgemm_xpu::emulator {

void install_devices() {
  c10::SetAllocator(c10::kXPU, new c10::xpu::UsmAllocator);
  c10::impl::registerDeviceGuard(c10::kXPU, new c10::xpu::Guard);
}

void wait_for_current_stream(c10::DeviceIndex device) {
  c10::xpu::getCurrentXPUStream(device).synchronize();
}

}  // namespace fbgemm_xpu::emulator
