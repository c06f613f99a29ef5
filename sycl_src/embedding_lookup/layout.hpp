// Where a lookup's tables and results lie, and how lanes share their rows.
#pragma once
#include "embedding_lookup/features.hpp"

namespace fbgemm_xpu {

// A part of a tensor that is divided among tables.
struct Span {
  uint64_t start, size;
};

// A feature's table ends where the next one in memory starts. Features may share tables, and name
// them in any order, so all starts are read. A start outside the tensor gives an empty span.
inline Span span_of(SubGroup group, const uint64_t* starts, uint32_t features, uint32_t feature,
                    uint64_t size) {
  const uint64_t start = std::min(starts[feature], size);
  uint64_t end = size;
#pragma unroll 1
  for (uint32_t first = 0; first < features; first += kLanes) {
    const uint64_t other = starts[std::min(first + group.lane, features - 1)];
    // Tables are usually in order, and then the first that is found is the nearest.
    while (const uint32_t between = group.vote(start < other && other < end))
      end = group.from_lane(__builtin_ctz(between), other);
  }
  return {start, end - start};
}

// How many whole rows fit. Dividing 64-bit integers is slow, and most tables are small enough not
// to.
inline uint32_t rows_in(uint64_t size, uint32_t row_size) {
  if (row_size == 0) return 0;
  return std::min<uint64_t>(size >> 32 ? size / row_size : uint32_t(size) / row_size, kMaxElements);
}

struct Layout {
  struct Table : Span {
    uint32_t column, width;  // the width is 0 if the feature's description is invalid
  };

  Features features;
  const uint64_t* starts;
  uint64_t storage_size;
  Positions columns, bag_places;
  uint32_t max_width, width, stride, result_size;
  kernels::Pooling pooling;
  Fault fault;

  Layout(const Stream& stream, const kernels::Lookup& lookup)
      : features(lookup.bags),
        starts(lookup.tables.starts.as<uint64_t>()),
        storage_size(lookup.tables.size),
        columns(lookup.columns),
        bag_places(lookup.bag_places),
        max_width(lookup.max_width),
        width(lookup.width),
        stride(lookup.stride),
        result_size(lookup.result.size),
        pooling(lookup.pooling),
        fault(stream.fault) {}

  bool pooled() const { return pooling != kernels::Pooling::kNone; }

  // Without pooling, each id is a bag.
  uint32_t bag_count() const { return features.total(!pooled()); }

  // Tables must start at a multiple of `alignment`, and widths be one of `granule`: powers of two.
  Table table(SubGroup group, uint32_t feature, uint32_t alignment, uint32_t granule) const {
    const uint32_t column = pooled() ? columns[feature] : 0,
                   end = pooled() ? columns[feature + 1] : width;
    const Span span = span_of(group, starts, features.count, feature, storage_size);
    const bool covers =
        (feature > 0 || column == 0) && (feature + 1 < features.count || end == width);
    if (covers && column <= end && end <= width && end - column <= max_width &&
        !((column | end) & (granule - 1)) && !(span.start & (alignment - 1)))
      return {span, column, end - column};
    fault.raise();
    return {};
  }

  // The row that an id names, or kNowhere.
  uint32_t row(int64_t id, uint32_t rows) const {
    const bool inside = uint64_t(id) < rows;
    if (!inside & (id != kPrunedId)) fault.raise();
    return inside ? id : kNowhere;
  }

  // Where in the result a bag goes, or kNowhere.
  uint32_t place(uint32_t feature, const Table& table, uint32_t bag, uint32_t granule) const {
    if (!pooled()) return bag * stride;
    if (features.batch != kNowhere) return (bag - feature * features.batch) * stride + table.column;
    const uint32_t place = bag_places[bag];
    if (place <= result_size && table.width <= result_size - place && !(place & (granule - 1)))
      return place;
    fault.raise();
    return kNowhere;
  }
};

// A sub-group's lanes in teams that each work on one row, and are just large enough to span it.
struct RowTeams {
  uint32_t size, count;
  uint32_t index, lane;  // this lane's team, and its place there

  RowTeams(SubGroup group, uint32_t wanted, uint32_t least = 2) {
    const uint32_t bits = 32 - __builtin_clz(std::clamp(wanted, least, kLanes) - 1);
    size = 1 << bits, count = kLanes >> bits;
    index = group.lane >> bits, lane = group.lane & (size - 1);
  }

  // Where this team's part begins and ends, of a few things that each 2^lane_bits lanes share.
  std::array<uint32_t, 2> part_of(uint32_t things, uint32_t lane_bits) const {
    const uint32_t before = things * (index * size & ((1 << lane_bits) - 1));
    return {before >> lane_bits, (before + things * size) >> lane_bits};
  }
};

}  // namespace fbgemm_xpu
