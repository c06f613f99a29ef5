// A host's list of small structs, for kernels to index. It travels in kernel arguments, which needs
// neither pinned memory nor a wait.
#pragma once
#include <algorithm>
#include <cstring>
#include <vector>

#include "primitives/search.hpp"
#include "runtime/launch.hpp"

namespace fbgemm_xpu {

template <uint32_t kWords, class Target>
struct StoreWords {
  static_assert(kWords % kLanes == 0);

  Target target;
  uint32_t start, count;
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
      if (first + group.lane < count) target[start + first + group.lane] = own;
    }
  }
};

// Copies words from the host's memory. `target` is a pointer, or is indexed like one.
template <uint32_t kWords = 480, class Target>  // Intel GPUs take 2,048 bytes of arguments
void store_words(const Stream& stream, const void* words, uint32_t count, Target target) {
  for (uint32_t first = 0; first < count; first += kWords) {
    StoreWords<kWords, Target> kernel{target, first, std::min(kWords, count - first)};
    std::memcpy(kernel.words, static_cast<const uint32_t*>(words) + first, 4 * kernel.count);
    launch(stream, divide_up(kernel.count, kLanes), kernel);
  }
}

// Up to `kInline` entries need no launch, but each costs instructions wherever one is read.
template <class Entry, uint32_t kInline = 1>
class DeviceList {
 public:
  DeviceList(const Stream& stream, const std::vector<Entry>& entries) : size_(entries.size()) {
    std::copy_n(entries.begin(), std::min(size_, kInline), inline_);
    if (size_ <= kInline) return;

    const Buffer memory = stream.workspace->scratch(entries.size() * sizeof(Entry) / 4);
    entries_ = memory.as<Entry>();
    store_words(stream, entries.data(), memory.size, memory.as<uint32_t>());
  }

  uint32_t size() const { return size_; }

  Entry operator[](uint32_t index) const {
    Entry entry = inline_[0];
#pragma unroll
    for (uint32_t i = 1; i < kInline; ++i)
      if (i == index) entry = inline_[i];
    if (size_ > kInline) entry = entries_[index];
    return entry;
  }

  // The last entry whose `first` is at most `position`. The first entry's must be 0.
  Entry covering(uint32_t position, auto first) const {
    return (*this)[search(1, size_, starts_by(position, first)) - 1];
  }

  // The same, for a position that the whole sub-group shares.
  Entry covering(SubGroup group, uint32_t position, auto first) const {
    return (*this)[search_together(group, 1, size_, starts_by(position, first)) - 1];
  }

 private:
  auto starts_by(uint32_t position, auto first) const {
    return [=, this](uint32_t index) { return (*this)[index].*first <= position; };
  }

  Entry inline_[kInline]{};
  const Entry* entries_ = nullptr;
  uint32_t size_;
};

}  // namespace fbgemm_xpu
