// Loops of one work-item over `from`, `from + step` and so on, below `to`. They issue `kBatch`
// loads before they use the first, so that the loads overlap. Past the end they load the last index
// again, which costs less than a branch.
#pragma once
#include <algorithm>
#include <array>
#include <cstdint>

namespace fbgemm_xpu {

// Lets a loop that is too long to unroll go through an array without moving it out of registers.
template <class T, size_t kSize>
T pop_front(std::array<T, kSize>& queue) {
  const T first = queue[0];
#pragma unroll
  for (uint32_t i = 1; i < kSize; ++i) queue[i - 1] = queue[i];
  return first;
}

template <uint32_t kBatch>
auto load_batch(uint32_t from, uint32_t to, uint32_t step, auto load) {
  std::array<decltype(load(from)), kBatch> loaded;
#pragma unroll
  for (uint32_t i = 0; i < kBatch; ++i) loaded[i] = load(std::min(from + i * step, to - 1));
  return loaded;
}

// Calls `store(index, load(index))`.
template <uint32_t kBatch>
void store_in_batches(uint32_t from, uint32_t to, uint32_t step, auto load, auto store) {
#pragma unroll 1
  for (; from < to; from += kBatch * step) {
    const auto loaded = load_batch<kBatch>(from, to, step, load);
#pragma unroll
    for (uint32_t i = 0; i < kBatch; ++i)
      if (from + i * step < to) store(from + i * step, loaded[i]);
  }
}

// Calls `add(load(index))`, and `add(neutral)` to fill the last batch.
template <uint32_t kBatch>
void fold_in_batches(uint32_t from, uint32_t to, uint32_t step, auto load, auto neutral, auto add) {
#pragma unroll 1
  for (; from < to; from += kBatch * step) {
    const auto loaded = load_batch<kBatch>(from, to, step, load);
#pragma unroll
    for (uint32_t i = 0; i < kBatch; ++i) add(from + i * step < to ? loaded[i] : neutral);
  }
}

}  // namespace fbgemm_xpu
