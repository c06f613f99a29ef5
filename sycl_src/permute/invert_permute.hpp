// Scatters each position to where `permute` points. A sub-group owns a tile of the input.
//
// A scattered store that misses the cache costs a read and a write of a whole line. A large output
// is therefore filled in passes, each over a window that fits the cache.
#pragma once
#include <algorithm>

#include "runtime/launch.hpp"

namespace fbgemm_xpu {

template <class T>
struct InvertPermute {
  static constexpr uint32_t kPerLane = 4, kTile = kLanes * kPerLane;

  const T* permute;
  T* inverse;
  uint32_t size, window_start, window_size;
  Fault fault;

  void operator()(SubGroup group) const {
    const uint32_t first = group.index * kTile + group.lane;
    uint32_t low = window_start, span = window_size;
    if (span < size && is_clustered(group, permute[std::min(first, size - 1)])) {
      if (low > 0) return;
      span = size;
    }

    T targets[kPerLane];
#pragma unroll
    for (uint32_t i = 0; i < kPerLane; ++i) targets[i] = permute[std::min(first + i * kLanes, size - 1)];
#pragma unroll
    for (uint32_t i = 0; i < kPerLane; ++i) {
      const uint32_t position = first + i * kLanes;
      if (targets[i] >= size) fault.raise();
      else if (position < size && uint32_t(targets[i]) - low < span) inverse[targets[i]] = position;
    }
  }

  // Neighbouring targets fill lines by themselves, so the first pass takes such a tile whole and
  // the others read only this sample of it.
  static bool is_clustered(SubGroup group, uint32_t target) {
    constexpr uint32_t kInterleavedRuns = 8;
    bool has_successor = false;
#pragma unroll
    for (uint32_t ahead = 1; ahead <= kInterleavedRuns; ++ahead) {
      const uint32_t other = group.from_lane((group.lane + ahead) % kLanes, target);
      has_successor |= other - target + 1 <= 2;
    }
    return group.count(has_successor) >= kLanes / 2;
  }
};

template <class T>
void invert_in_passes(const Stream& stream, Buffer permute, Buffer inverse) {
  // Every pass reads the input again; past this many bytes an element, missing the cache is cheaper.
  constexpr uint64_t kMaxBytesRead = 96;
  constexpr uint64_t kCachePercent = 45;

  const uint32_t size = permute.size;
  const uint64_t window_bytes = std::max<uint64_t>(stream.limits.cache_bytes * kCachePercent / 100, 1);
  const uint64_t wanted = uint64_t(size) * sizeof(T) / window_bytes + 1;
  const uint32_t window = divide_up(size, wanted * sizeof(T) <= kMaxBytesRead ? wanted : 1);
  for (uint32_t start = 0; start < size; start += window)
    launch(stream, divide_up(size, InvertPermute<T>::kTile),
           InvertPermute<T>{permute.as<T>(), inverse.as<T>(), size, start, window, stream.fault});
}

}  // namespace fbgemm_xpu
