// How much of a lookup one sub-group and one work-group take.
#pragma once
#include <bit>

#include "embedding_lookup/row_sum.hpp"

namespace fbgemm_xpu {

struct Portions {
  uint32_t own_ids;  // of a sub-group's longest bag; a power of two
  uint32_t bags_for_group;
};

// `width` is the mean.
template <class Format>
Portions portions(const DeviceLimits& limits, uint32_t bags, uint32_t ids, uint32_t width) {
  using Sum = RowSum<Format>;
  constexpr uint32_t kFewRounds = 4;  // of loads, which take as long as a sub-group's start
  const uint32_t sub_groups = limits.resident_items / kLanes, length = std::max(ids / bags, 1u);
  const uint32_t lanes = divide_up(width, Sum::kForLane),
                 teams = kLanes / std::bit_ceil(std::clamp(lanes, 2u, kLanes));

  // Bags of more than two rounds get a work-group each, if the device has room for that.
  const uint32_t two_rounds = 2 * Sum::kBatch * teams;
  if (length > two_rounds && bags <= sub_groups / WorkGroup::kMembers / 2) return {two_rounds, 1};
  if (length > StagedIds::kSize) return {StagedIds::kSize, 1};

  // A sub-group takes as many bags as it can usually stage at once. It takes fewer of wide rows, so
  // that the rows in flight are of few tables and meet in the cache.
  const uint32_t row_bytes = divide_up(width, Format::kElements) * sizeof(typename Format::Piece);
  const uint32_t most_ids = std::clamp<uint64_t>(8 * limits.cache_bytes / sub_groups / row_bytes,
                                                 kLanes / 2, StagedIds::kSize * 3 / 4);
  // And fewer again to fill the device, or a part of it if they are quickly done.
  const uint32_t quick = kFewRounds * teams * (length == 1 ? Sum::kBatch : 1) /
                         divide_up(length, Sum::kBatch) / divide_up(lanes, kLanes);
  const uint32_t to_fill =
      std::max(bags / sub_groups, std::min(bags / divide_up(sub_groups, 8), quick));
  return {StagedIds::kSize,
          std::bit_floor(std::clamp(std::min(most_ids / length, to_fill), 1u, kLanes)) *
              WorkGroup::kMembers};
}

}  // namespace fbgemm_xpu
