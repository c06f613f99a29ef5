// Scatters each position to where `permute` points. A sub-group owns a tile of the input.
//
// A scattered store that misses the cache costs a read and a write of a whole line. A large output
// is therefore filled in passes, each over a window that fits the cache.
#pragma once
#include <algorithm>

#include "runtime/launch.hpp"

namespace fbgemm_xpu {

template <class T, uint32_t kPerLane>
struct InvertPermute {
  static constexpr uint32_t kStep = kLanes * kPerLane;

  const T* permute;
  T* inverse;
  uint32_t size, tile, window_start, window_size;
  Fault fault;

  void operator()(SubGroup group) const {
    const uint32_t first = group.index * tile + group.lane,
                   end = std::min(size, (group.index + 1) * tile);
    const bool whole =
        window_size == size || is_clustered(group, permute[std::min(first, size - 1)]);
    if (whole && window_start > 0) return;
    const uint32_t span = whole ? size : window_size;

#pragma unroll 1
    for (uint32_t at = first; at < end; at += kStep) {
      T targets[kPerLane];
#pragma unroll
      for (uint32_t i = 0; i < kPerLane; ++i)
        targets[i] = permute[std::min(at + i * kLanes, size - 1)];
      bool outside = false;
#pragma unroll
      for (uint32_t i = 0; i < kPerLane; ++i) {
        const bool inside = targets[i] < size;
        outside |= !inside;
        if (inside & (at + i * kLanes < size) & (uint32_t(targets[i]) - window_start < span))
          inverse[targets[i]] = at + i * kLanes;
      }
      if (outside) fault.raise();
    }
  }

  // Long runs of targets, even interleaved ones, fill lines by themselves. The first pass takes
  // such a tile whole, and the others read only this sample of it.
  static bool is_clustered(SubGroup group, uint32_t target) {
    constexpr uint32_t kInterleaved = 8, kDistance = (kLanes - kInterleaved) / 2;
    bool run_goes_on = false;
#pragma unroll
    for (uint32_t ahead = kDistance; ahead < kDistance + kInterleaved; ++ahead) {
      const uint32_t other = group.from_lane((group.lane + ahead) % kLanes, target);
      run_goes_on |= other - target + kLanes < 2 * kLanes;
    }
    return group.count(run_goes_on) >= kLanes / 4;
  }
};

template <class T, uint32_t kPerLane>
void invert_in_passes(const Stream& stream, Buffer permute, Buffer inverse) {
  // Shares of the cache: an output up to the first needs no passes; a window takes the second.
  constexpr uint64_t kFitsPercent = 70, kWindowPercent = 55;
  // Every pass reads the input again. Past this many bytes an element, misses are cheaper.
  constexpr uint64_t kMaxBytesRead = 96;
  constexpr uint32_t kStepsPerSample = 4;

  const uint32_t size = permute.size;
  const uint64_t percent = uint64_t(size) * sizeof(T) * 100 / (stream.limits.cache_bytes + 1);
  const uint64_t wanted = percent < kFitsPercent ? 1 : percent / kWindowPercent + 1;
  const uint32_t window = divide_up(size, wanted * sizeof(T) <= kMaxBytesRead ? wanted : 1);
  const uint32_t tile = InvertPermute<T, kPerLane>::kStep * (window < size ? kStepsPerSample : 1);
  for (uint32_t start = 0; start < size; start += window)
    launch(stream, divide_up(size, tile),
           InvertPermute<T, kPerLane>{permute.as<T>(), inverse.as<T>(), size, tile, start, window,
                                      stream.fault});
}

}  // namespace fbgemm_xpu
