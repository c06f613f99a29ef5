// Fault flags and device limits. No device is touched before the first operator call, so a process
// may fork after the import.
#include "runtime/runtime.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <stdexcept>
#include <utility>
#include <vector>

#include "runtime/platform.hpp"

namespace fbgemm_xpu {
namespace {

constexpr size_t kMaxOperators = 1024;

class SharedRuntime final : public Runtime {
 public:
  int flag_number(const std::string& name) override {
    const std::lock_guard lock(mutex_);
    const size_t number = std::ranges::find(names_, name) - names_.begin();
    if (number == kMaxOperators) throw std::length_error("fbgemm_xpu_jit: too many operators");
    if (number == names_.size()) names_.push_back(name);
    return number;
  }

  Stream begin_call(int device, int flag_number) override {
    std::unique_lock lock(mutex_);
    if (!flags_) {
      flags_ = static_cast<uint8_t*>(platform::allocate_host_visible(kMaxOperators));
      std::memset(flags_, 0, kMaxOperators);
      owner_ = getpid();
    }
    auto used = devices_.find(device);
    if (used == devices_.end())
      used = devices_.emplace(device, platform::read_limits(device)).first;
    const Stream stream{platform::current_queue(device), used->second, {flags_ + flag_number}};
    lock.unlock();
    report_faults();
    return stream;
  }

  void report_faults() override {
    std::unique_lock lock(mutex_);
    const bool pending = std::memchr(flags_, Fault::kError, names_.size());
    print_warnings();
    lock.unlock();
    if (pending) check();
  }

  // Waits before it clears the flags, or a running kernel could report its fault a second time.
  void check() {
    // No operator has run, or this is a forked child, whose copy of the mutex may be locked.
    if (owner_ != getpid()) return;
    platform::wait_for_used_queues();

    const std::lock_guard lock(mutex_);
    print_warnings();
    std::string culprits;
    for (size_t i = 0; i < names_.size(); ++i) {
      if (!flags_[i]) continue;
      flags_[i] = 0;
      culprits += (culprits.empty() ? "fbgemm::" : ", fbgemm::") + names_[i];
    }
    if (culprits.empty()) return;
    throw std::runtime_error(culprits +
                             ": a call was given an index, offset or length that is out of range "
                             "or inconsistent with its other arguments. The kernel skipped it, so "
                             "that call's result is invalid.");
  }

 private:
  void print_warnings() {
    while (void* const found = std::memchr(flags_, Fault::kWarning, names_.size())) {
      const size_t number = static_cast<uint8_t*>(found) - flags_;
      flags_[number] = 0;
      std::fprintf(stderr, "fbgemm::%s: replaced an index or offset that was out of range.\n",
                   names_[number].c_str());
    }
  }

  std::mutex mutex_;
  std::vector<std::string> names_;
  std::map<int, DeviceLimits> devices_;
  uint8_t* flags_ = nullptr;
  std::atomic<pid_t> owner_ = 0;
};

SharedRuntime& runtime = *new SharedRuntime;  // leaked: threads may outlive static destructors

}  // namespace

FBGEMM_XPU_EXPORT Runtime* shared_runtime() { return &runtime; }

// Waits for queued work. Returns the error that it left, or null.
FBGEMM_XPU_EXPORT const char* take_error() {
  thread_local std::string message;
  try {
    runtime.check();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

}  // namespace fbgemm_xpu
