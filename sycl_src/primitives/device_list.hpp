// A host's list of small structs, for kernels to index. It travels in kernel arguments, which needs
// neither pinned memory nor a wait.
#pragma once
#include <algorithm>
#include <cstring>
#include <vector>

#include "primitives/search.hpp"
#include "runtime/launch.hpp"

namespace fbgemm_xpu {

// A template, so that only the families that use it compile it.
template <uint32_t kWords>
struct StoreWords {
  static_assert(kWords % kLanes == 0);

  uint32_t* target;
  uint32_t count;
  uint32_t words[kWords];

  // A sub-group stores one word for each lane. No index is computed at run time, or each work-item
  // would copy all the words to private memory.
  void operator()(SubGroup group) const {
#pragma unroll
    for (uint32_t first = 0; first < kWords; first += kLanes) {
      if (first != group.index * kLanes) continue;
      uint32_t own = 0;
#pragma unroll
      for (uint32_t lane = 0; lane < kLanes; ++lane)
        if (lane == group.lane) own = words[first + lane];
      if (first + group.lane < count) target[first + group.lane] = own;
    }
  }
};

// Fills `target`, whose elements have 4 bytes, from the host's memory.
template <uint32_t kWords = 480>  // Intel GPUs take 2,048 bytes of arguments
void store_words(const Stream& stream, const void* words, Buffer target) {
  for (uint32_t first = 0; first < target.size; first += kWords) {
    StoreWords<kWords> kernel{target.as<uint32_t>() + first, std::min(kWords, target.size - first)};
    std::memcpy(kernel.words, static_cast<const uint32_t*>(words) + first, 4 * kernel.count);
    launch(stream, divide_up(kernel.count, kLanes), kernel);
  }
}

template <class Entry>
class DeviceList {
 public:
  DeviceList(const Stream& stream, const std::vector<Entry>& entries) : size_(entries.size()) {
    if (size_ == 1) only_ = entries[0];
    if (size_ <= 1) return;

    const Buffer memory = stream.workspace->scratch(entries.size() * sizeof(Entry) / 4);
    entries_ = memory.as<Entry>();
    store_words(stream, entries.data(), memory);
  }

  uint32_t size() const { return size_; }

  Entry operator[](uint32_t index) const {
    Entry entry = only_;
    if (size_ > 1) entry = entries_[index];
    return entry;
  }

  // The last entry whose `first` is at most `position`. The first entry's must be 0.
  Entry covering(uint32_t position, auto first) const {
    return (
        *this)[search(1, size_, [&](uint32_t i) { return entries_[i].*first <= position; }) - 1];
  }

  // The same, for a position that the whole sub-group shares.
  Entry covering(SubGroup group, uint32_t position, auto first) const {
    return (*this)[search_together(group, 1, size_,
                                   [&](uint32_t i) { return entries_[i].*first <= position; }) -
                   1];
  }

 private:
  Entry only_{};  // a single entry needs no launch
  const Entry* entries_ = nullptr;
  uint32_t size_;
};

}  // namespace fbgemm_xpu
