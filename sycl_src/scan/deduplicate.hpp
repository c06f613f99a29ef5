// Finds each table's distinct ids. An id becomes a key by adding its feature's place in the hash
// space, so one sort serves all tables.
#pragma once
#include "primitives/positions.hpp"
#include "primitives/search.hpp"
#include "scan/kernels.hpp"

namespace fbgemm_xpu {

// A row for `scan`, from each feature's size to a hash space with a table for each feature.
template <class T>
struct HashSpaceScan {
  uint32_t size;  // one more than the features
  const T* sizes;
  T *size_cumsum, *table_offsets;

  T term(uint32_t feature) const { return sizes[feature]; }

  void store(uint32_t feature, T before, T) const {
    size_cumsum[feature] = before;
    table_offsets[feature] = feature;
  }
};

template <class Key>
struct HashedFeatures {
  HashedFeatures(const kernels::Features& features, const kernels::HashSpace& space)
      : offsets(features.offsets),
        table_offsets(space.table_offsets),
        size_cumsum(space.size_cumsum.as<Key>()),
        count(features.count),
        batch_size(features.batch_size) {}

  Positions offsets, table_offsets;
  const Key* size_cumsum;
  uint32_t count, batch_size;

  uint32_t start(uint32_t feature) const { return offsets[feature * batch_size]; }
};

// Runs for each id and for each feature.
template <class Key>
struct MakeKeys {
  HashedFeatures<Key> features;
  const Key* ids;
  Key* keys;
  uint32_t size;
  Fault fault;

  void operator()(uint32_t at) const {
    if (at < features.count && !is_in_order(at)) fault.raise();
    if (at >= size) return;
    const uint32_t last = features.count - 1;
    const uint32_t feature =
        search(0, last, [&](uint32_t each) { return features.start(each + 1) <= at; });
    using Unsigned = std::make_unsigned_t<Key>;
    const Unsigned first = features.size_cumsum[feature],
                   room = features.size_cumsum[feature + 1] - first;
    const Key id = ids[at], key = first + id;
    // A feature without room shares the next one's table. Nothing follows the last one's.
    if (id < 0 || key < 0 || (feature < last && room > 0 && Unsigned(id) >= room)) fault.raise();
    keys[at] = key;
  }

  bool is_in_order(uint32_t feature) const {
    const uint32_t start = features.start(feature), end = features.start(feature + 1);
    const uint32_t table_end = features.table_offsets[feature + 1];
    return (feature > 0 || start == 0) && start <= end &&
           (feature + 1 < features.count || end == size) &&
           features.table_offsets[feature] <= table_end && table_end <= features.count &&
           features.size_cumsum[feature] <= features.size_cumsum[feature + 1];
  }
};

// A row for `scan`.
template <class Key>
struct CountDistinct {
  uint32_t size;
  const Key* sorted;
  uint32_t* distinct;

  uint32_t term(uint32_t at) const { return (at == 0) | (sorted[at] != sorted[at - (at > 0)]); }
  void store(uint32_t at, uint32_t before, uint32_t is_new) const {
    distinct[at] = before + is_new;
  }
};

// Runs for each sorted key and for each list.
template <class Key>
struct WriteDistinct {
  HashedFeatures<Key> features;
  const Key *ids, *sorted;
  const uint64_t* order;
  const uint32_t* distinct;
  uint32_t size;
  Key *lengths, *distinct_ids;
  uint64_t* reverse_index;

  void operator()(uint32_t at) const {
    if (at < features.count * features.batch_size) lengths[at] = length(at);
    if (at >= size) return;
    const uint32_t place = distinct[at] - 1;
    reverse_index[order[at]] = place;
    if (at == 0 || distinct[at - 1] == place) distinct_ids[place] = ids[order[at]];
  }

  // A table's distinct ids are dealt evenly over all the lists of its features.
  uint32_t length(uint32_t list) const {
    const uint32_t feature = list / features.batch_size;
    const uint32_t table = search(0, features.count - 1, [&](uint32_t each) {
      return features.table_offsets[each + 1] <= feature;
    });
    const uint32_t first = features.table_offsets[table], end = features.table_offsets[table + 1];
    if (feature < first || feature >= end || end > features.count) return 0;
    const uint32_t total = distinct_before(end) - distinct_before(first),
                   lists = (end - first) * features.batch_size;
    return total / lists + (list - first * features.batch_size < total % lists);
  }

  uint32_t distinct_before(uint32_t feature) const {
    const Key first = features.size_cumsum[feature];
    const uint32_t keys = feature == features.count
                              ? size
                              : search(0, size, [&](uint32_t at) { return sorted[at] < first; });
    return keys ? distinct[keys - 1] : 0;
  }
};

}  // namespace fbgemm_xpu
