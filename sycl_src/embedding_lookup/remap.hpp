// Turns the ids of pruned tables into the rows that were kept. A table with an empty map is whole.
#pragma once
#include "embedding_lookup/features.hpp"
#include "primitives/batches.hpp"
#include "primitives/scramble.hpp"

namespace fbgemm_xpu {

template <class Entry>
struct RemapIds {
  Positions ids;
  PositionWriter remapped;
  const Entry* entries;
  const uint64_t* starts;
  uint64_t size;
  bool hashed, wide_ids;
  Fault fault;

  void operator()(SubGroup group, uint32_t feature, uint32_t from, uint32_t to) const {
    const uint64_t start = starts[feature], end = starts[feature + 1];
    store_in_batches<2>(
        from + group.lane, to, kLanes, [&](uint32_t at) { return ids.signed_value(at); },
        [&](uint32_t at, int64_t id) {
          const bool valid = start <= end && end <= size && !(hashed && end - start > kMaxElements);
          if (!valid) fault.raise();
          if (valid && start < end && id != kPrunedId)
            id = hashed ? find(entries + 2 * start, end - start, id)
                        : read(entries + start, end - start, id);
          remapped.set_signed(at, id);
        });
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
    for (uint32_t tried = 0; tried < capacity && map[2 * slot] != kPrunedId; ++tried) {
      if (map[2 * slot] == id) return map[2 * slot + 1];
      if (++slot == capacity) slot = 0;
    }
    return kPrunedId;
  }
};

}  // namespace fbgemm_xpu
