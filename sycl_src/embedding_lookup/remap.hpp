// Turns the ids of pruned tables into the rows that were kept. A table with an empty map is whole.
#pragma once
#include "embedding_lookup/features.hpp"
#include "primitives/numbers.hpp"
#include "primitives/scramble.hpp"

namespace fbgemm_xpu {

// A work-item takes an id. The first few also check a feature each.
template <class Entry, bool kHashed>
struct RemapIds {
  Features features;
  PositionWriter remapped;
  const Entry* entries;
  const uint64_t* starts;
  uint64_t size;
  bool wide_ids;
  Fault fault;

  void operator()(SubGroup group) const {
    const uint32_t first = group.index * kLanes, at = first + group.lane;
    int64_t id = features.ids.signed_value(at);
    const uint32_t feature =
        search_nearby(features.holding(group, first), features.count - 1,
                      [&](uint32_t each) { return features.first(each + 1, true) <= at; });
    const uint64_t start = starts[feature], end = starts[feature + 1];
    const bool valid = start <= end && end <= size && !(kHashed && end - start > kMaxElements);
    if (at < features.id_count) {
      if (valid && start < end && id != kPrunedId)
        id = kHashed ? find(entries + 2 * start, end - start, id)
                     : read(entries + start, end - start, id);
      remapped.set_signed(at, id);
    }
    if (!valid || (at < features.count && features.first(at, true) > features.first(at + 1, true)))
      fault.raise();
  }

  int64_t read(const Entry* map, uint64_t capacity, int64_t id) const {
    if (uint64_t(id) < capacity) return map[id];
    fault.raise();
    return kPrunedId;
  }

  // The hash follows the dtype of the ids that filled the map. FBGEMM's module fills it with int32,
  // whatever it is later given.
  int64_t find(const Entry* map, uint32_t capacity, int64_t id) const {
    const int64_t found =
        wide_ids ? probe(map, capacity, id, scramble(uint64_t(id)) % capacity) : kPrunedId;
    return found != kPrunedId ? found : probe(map, capacity, id, scramble(uint32_t(id)) % capacity);
  }

  static int64_t probe(const Entry* map, uint32_t capacity, int64_t id, uint32_t slot) {
    constexpr uint32_t kBatch = 4;
#pragma unroll 1
    for (uint32_t tried = 0; tried < capacity; tried += kBatch) {
      const auto entries = tabulate<kBatch>([&](uint32_t) {
        const uint32_t own = std::exchange(slot, slot + 1 == capacity ? 0 : slot + 1);
        return std::array{map[2 * own], map[2 * own + 1]};
      });
      Entry found = kPrunedId;
      bool ended = false;
#pragma unroll
      for (const auto [key, row] : entries) {
        if (!ended && key == id) found = row;
        ended |= key == id || key == kPrunedId;
      }
      if (ended) return found;
    }
    return kPrunedId;
  }
};

}  // namespace fbgemm_xpu
