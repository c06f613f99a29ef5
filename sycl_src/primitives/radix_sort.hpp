// A stable sort of 32-bit keys with a value each. It looks only at the bits that keys can have.
//
// Each digit takes three steps, so that no work-group waits for another: count the digits of each
// tile, scan those counts, and move the tiles. A tile is first ordered in local memory, so that
// neighbouring lanes store to neighbouring places.
#pragma once
#include <utility>

#include "primitives/batches.hpp"
#include "primitives/counters.hpp"
#include "primitives/numbers.hpp"

namespace fbgemm_xpu {

struct alignas(8) Keyed {
  uint32_t key, value;
};

struct RadixPass {
  static constexpr uint32_t kBits = 9, kDigits = 1 << kBits, kPerLane = 12;
  static constexpr uint32_t kPerMember = kPerLane * kLanes, kTile = kPerLane * kGroupSize;
  static constexpr uint32_t kFewTiles = 16;  // adding up their counts costs less than a launch

  const Keyed* from;
  Keyed* to;
  uint32_t size, tiles, shift, digits;
  // By tile and then digit. The scan turns each into the sum of those before, and adds the totals.
  uint32_t* counts;

  static bool is_scanned(uint32_t tiles) { return tiles > kFewTiles; }

  uint32_t digit(uint32_t key) const { return key >> shift & (digits - 1); }
  uint32_t& count(uint32_t tile, uint32_t digit) const { return counts[tile * digits + digit]; }

  Prefix<uint32_t> over_tiles(uint32_t tile, uint32_t digit) const {
    if (is_scanned(tiles)) return {count(tile, digit), count(tiles, digit)};
    Prefix<uint32_t> sums{};
    store_in_batches<kFewTiles / 2>(
        0, tiles, 1, [&](uint32_t other) { return count(other, digit); },
        [&](uint32_t other, uint32_t count) {
          sums.before += other < tile ? count : 0, sums.total += count;
        });
    return sums;
  }
};

// These are templates so that only the families that sort compile them.
template <class Pass>
struct CountDigits {
  using Shared = std::array<uint32_t, Pass::kDigits>;

  Pass pass;

  void operator()(WorkGroup group, Shared& counters) const {
    const uint32_t first = group.index * Pass::kTile + group.item();
    const auto keys = load_batch<Pass::kPerLane>(first, pass.size, kGroupSize,
                                                 [&](uint32_t at) { return pass.from[at].key; });
    for (uint32_t digit = group.item(); digit < pass.digits; digit += kGroupSize)
      counters[digit] = 0;
    sycl::group_barrier(group.all);
#pragma unroll
    for (uint32_t i = 0; i < Pass::kPerLane; ++i)
      if (first + i * kGroupSize < pass.size) ++LocalCounter(counters[pass.digit(keys[i])]);
    sycl::group_barrier(group.all);
    for (uint32_t digit = group.item(); digit < pass.digits; digit += kGroupSize)
      pass.count(group.index, digit) = counters[digit];
  }
};

// A work-group takes a few neighbouring digits, and a work-item a stretch of tiles for one of them.
template <class Pass>
struct ScanCounts {
  static constexpr uint32_t kDigits = 8, kStretches = kGroupSize / kDigits, kBatch = 16;
  using Scratch = uint32_t;

  Pass pass;

  void operator()(WorkGroup group, uint32_t* sums) const {
    const uint32_t digit = group.index * kDigits + group.lane % kDigits;
    const uint32_t share = divide_up(pass.tiles, kStretches), from = group.item() / kDigits * share;
    const uint32_t to = std::min(from + share, pass.tiles);
    const auto count = [&](uint32_t tile) { return pass.count(tile, digit); };
    uint32_t own = 0;
    fold_in_batches<kBatch>(from, to, 1, count, 0u, [&](uint32_t count) { own += count; });
    sums[group.item()] = own;
    sycl::group_barrier(group.all);

    uint32_t before = 0;
    for (uint32_t other = group.lane % kDigits; other < group.item(); other += kDigits)
      before += sums[other];
    store_in_batches<kBatch>(from, to, 1, count, [&](uint32_t tile, uint32_t count) {
      pass.count(tile, digit) = std::exchange(before, before + count);
    });
    if (group.item() / kDigits == kStretches - 1) pass.count(pass.tiles, digit) = before;
  }
};

// A work-item keeps the books of `kOwnDigits` digits.
template <class Pass>
struct MoveByDigit {
  static constexpr uint32_t kDigits = Pass::kDigits, kOwnDigits = kDigits / kGroupSize;
  static constexpr uint32_t kPerLane = Pass::kPerLane;

  struct Shared {
    Keyed ordered[Pass::kTile];
    uint16_t members[WorkGroup::kMembers][kDigits];  // their counts, and then places in `ordered`
    uint32_t distance[kDigits];                      // from `ordered` to the result
  };

  Pass pass;

  void operator()(WorkGroup group, Shared& shared) const {
    const uint32_t tile = group.index * Pass::kTile;
    const uint32_t first = tile + group.member * Pass::kPerMember + group.lane;
    const auto items = load_batch<kPerLane>(first, pass.size, kLanes,
                                            [&](uint32_t at) { return load_whole(pass.from[at]); });
    const auto others = tabulate<kOwnDigits>([&](uint32_t i) {
      return pass.over_tiles(group.index, (group.item() * kOwnDigits + i) & (pass.digits - 1));
    });
    uint16_t* const own = shared.members[group.member];
#pragma unroll
    for (uint32_t digit = 0; digit < kDigits; digit += kLanes) own[digit + group.lane] = 0;
    const auto ranks = tabulate<kPerLane>([&](uint32_t i) {
      const uint32_t digit = pass.digit(items[i].key);
      const bool inside = first + i * kLanes < pass.size;
      return count_in_turn(group, own[digit],
                           lanes_alike<Pass::kBits>(group, digit, kDigits, inside));
    });
    sycl::group_barrier(group.all);
    place_digits(group, shared, others);
    sycl::group_barrier(group.all);
#pragma unroll
    for (uint32_t i = 0; i < kPerLane; ++i)
      if (first + i * kLanes < pass.size)
        store_whole(shared.ordered[own[pass.digit(items[i].key)] + ranks[i]], items[i]);
    sycl::group_barrier(group.all);
#pragma unroll 4
    for (uint32_t at = group.item(); at < std::min(Pass::kTile, pass.size - tile);
         at += kGroupSize) {
      const Keyed moved = load_whole(shared.ordered[at]);
      store_whole(pass.to[shared.distance[pass.digit(moved.key)] + at], moved);
    }
  }

  // Turns the members' counts into places.
  static void place_digits(const WorkGroup& group, Shared& shared, const auto& others) {
    // One scan serves the tile, in the low word, and the whole input, in the high one.
    const uint32_t first = group.item() * kOwnDigits;
    uint64_t own = 0;
    const auto counts = tabulate<kOwnDigits>([&](uint32_t i) {
      uint32_t in_tile = 0;
#pragma unroll
      for (const auto& member : shared.members) in_tile += member[first + i];
      return std::exchange(own, own + (uint64_t(others[i].total) << 32 | in_tile));
    });
    const uint64_t running = group.running_sum(own);
    const uint64_t before =
        group.over_members(group.from_lane(kLanes - 1, running)).before + running - own;
#pragma unroll
    for (uint32_t i = 0; i < kOwnDigits; ++i) {
      uint32_t place = before + counts[i];
      shared.distance[first + i] = ((before + counts[i]) >> 32) + others[i].before - place;
#pragma unroll
      for (auto& member : shared.members) place += std::exchange(member[first + i], place);
    }
  }
};

// `items` is a whole scratch buffer of Keyed, with keys below 2^bits. The result replaces it.
template <class Pass = RadixPass>
Buffer radix_sort(const Stream& stream, Buffer items, uint32_t bits) {
  constexpr uint32_t kScanned = ScanCounts<Pass>::kDigits;
  const uint32_t tiles = divide_up(items.size, Pass::kTile);
  Buffer spare = stream.workspace->scratch(items.size, sizeof(Keyed));
  const Buffer counts =
      stream.workspace->scratch((tiles + Pass::is_scanned(tiles)) * Pass::kDigits);
  for (uint32_t shift = 0, left = divide_up(bits, Pass::kBits); left > 0; --left) {
    const uint32_t width = (bits - shift) / left;
    const Pass pass{items.as<Keyed>(),
                    spare.as<Keyed>(),
                    items.size,
                    tiles,
                    shift,
                    std::max(1u << width, kScanned),
                    counts.as<uint32_t>()};
    launch_work_groups(stream, tiles, CountDigits<Pass>{pass});
    if (Pass::is_scanned(tiles))
      launch_work_groups(stream, pass.digits / kScanned, ScanCounts<Pass>{pass});
    launch_work_groups(stream, tiles, MoveByDigit<Pass>{pass});
    std::swap(items, spare);
    shift += width;
  }
  stream.workspace->release(spare);
  stream.workspace->release(counts);
  return items;
}

}  // namespace fbgemm_xpu
