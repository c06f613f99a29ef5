// A tensor of float, half or bfloat16, chosen at run time. One kernel then serves all three, for a
// branch that every work-item takes the same way. Positions may be 64-bit.
#pragma once
#include "primitives/batches.hpp"
#include "primitives/numbers.hpp"

namespace fbgemm_xpu {

using Floats4 = std::array<float, 4>;

class AnyFloats {
 public:
  AnyFloats() = default;
  AnyFloats(Buffer buffer)
      : data_(buffer.data),
        wide_(buffer.element_bytes == 4),
        bfloat_(buffer.encoding == Encoding::kBFloat) {}

  explicit operator bool() const { return data_; }

  // Calls `body(T*)`.
  void visit(auto body) const {
    wide_     ? body(static_cast<float*>(data_))
    : bfloat_ ? body(static_cast<BFloat16*>(data_))
              : body(static_cast<Half*>(data_));
  }

  // The bits of the four elements from `at`, a multiple of four. `widen` is a separate step, so
  // that other loads can start before this one is waited for.
  Bytes16 load_quad(uint64_t at) const {
    if (wide_) return *reinterpret_cast<const Bytes16*>(static_cast<float*>(data_) + at);
    const Quad<Half> halves = *reinterpret_cast<const Quad<Half>*>(static_cast<Half*>(data_) + at);
    return __builtin_bit_cast(Bytes16, (std::array{halves, Quad<Half>{}}));
  }

  Floats4 widen(Bytes16 bits) const {
    if (wide_) return fbgemm_xpu::widen<float>(bits);
    const Quad<Half> pair = __builtin_bit_cast(std::array<Quad<Half>, 2>, bits)[0];
    return bfloat_ ? fbgemm_xpu::widen<BFloat16>(pair) : fbgemm_xpu::widen<Half>(pair);
  }

  float load(uint64_t at) const {
    float value;
    visit([&](auto* data) { value = float(data[at]); });
    return value;
  }

  void store(uint64_t at, float value) const {
    visit([&]<class T>(T* data) { data[at] = T(value); });
  }

  // `at` is a multiple of `kCount`, which is one of four.
  template <size_t kCount>
  void store(uint64_t at, const std::array<float, kCount>& values) const {
    visit([&]<class T>(T* data) {
      using Unit = Bytes<std::min(kCount * sizeof(T), sizeof(Bytes16))>;
#pragma unroll
      for (uint32_t first = 0; first < kCount; first += sizeof(Unit) / sizeof(T))
        *reinterpret_cast<Unit*>(data + at + first) =
            narrow<T, Unit>([&](uint32_t i) { return values[first + i]; });
    });
  }

  // Those that go before `end`, at any position.
  template <size_t kCount>
  void store_some(uint32_t at, uint32_t end, std::array<float, kCount> values) const {
#pragma unroll 1
    for (end = std::min<uint32_t>(end, at + kCount); at < end; ++at) store(at, pop_front(values));
  }

 private:
  void* data_ = nullptr;
  bool wide_ = true, bfloat_ = false;
};

}  // namespace fbgemm_xpu
