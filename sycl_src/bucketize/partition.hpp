// Bucketizing keeps the order of bags, and of ids within a bag. It is therefore one stable
// partition of all the ids by rank, however they are divided into bags.
//
// A sub-group owns a chunk of the ids, and a cursor for each rank. One launch counts from zero. A
// scan turns those counts into each chunk's place, and a second launch counts on from there, moving
// the ids. Only the bags' new lengths use atomics, which add integers, so the result is
// deterministic.
#pragma once
#include <algorithm>

#include "bucketize/bag_layout.hpp"
#include "bucketize/sharding.hpp"
#include "primitives/units.hpp"

namespace fbgemm_xpu {

// Moves the weights of one id for each lane. Lanes take neighbouring units, whatever the width.
struct WeightMover {
  WeightMover(Buffer from, uint32_t ids, Buffer to) : from(from.data), to(to.data) {
    if (from.size == 0) return;
    unit_bytes = widest_unit(from.size / ids, from, to);
    width = Divisor(in_units(from.size / ids, from, unit_bytes));
  }

  void *from, *to;
  uint32_t unit_bytes = 0;
  Divisor width{1};

  void operator()(SubGroup group, uint32_t first, uint32_t count, uint32_t destination) const {
    if (unit_bytes == 0) return;
#pragma unroll 1
    for (uint32_t step = 0; step < count * width.value(); step += kLanes) {
      const auto [id, column] = width.divide(step + group.lane);
      const uint32_t target = group.from_lane(id % kLanes, destination) * width.value() + column;
      if (id < count)
        copy<uint8_t, uint16_t, uint32_t, uint64_t, Bytes16>(
            first * width.value() + step + group.lane, target);
    }
  }

  template <class... Units>
  void copy(uint32_t source, uint32_t target) const {
    ((unit_bytes == sizeof(Units)
          ? void(static_cast<Units*>(to)[target] = static_cast<Units*>(from)[source])
          : void()),
     ...);
  }
};

// What the two launches share.
template <class Id>
struct Partition {
  static constexpr uint32_t kRowsInStep = 4, kLocalRanks = 256;
  using Scratch = std::array<uint32_t, kLocalRanks / kLanes>;

  // One lane's id, in a row of consecutive ones.
  struct Item {
    uint32_t position, rank, bag;
    Id new_id;
    uint32_t peers;  // the lanes whose ids have the same rank
    uint32_t count;  // of ids in the row
  };

  struct Cursors {
    uint32_t *first, stride;

    uint32_t& operator[](uint32_t rank) const { return first[rank * stride]; }
  };

  Rules<Id> rules;
  BagLayout layout;
  const Id* ids;
  uint32_t* counts;  // [rank][chunk]
  uint32_t size, chunk_size, chunks, rank_bits;

  uint32_t ranks() const { return rules.ranks.value(); }

  // With too many ranks for local memory, the chunk's own counts serve as its cursors.
  Cursors cursors_from(SubGroup group, Scratch* scratch, auto first) const {
    const Cursors cursors = ranks() <= kLocalRanks ? Cursors{scratch->data(), 1}
                                                   : Cursors{counts + group.index, chunks};
    for (uint32_t rank = group.lane; rank < ranks(); rank += kLanes)
      cursors[rank] = first(rank * chunks + group.index);
    sycl::group_barrier(group.lanes);
    return cursors;
  }

  // Calls `visit(Item)` for each row of the chunk, with all lanes. Spare ones repeat the last id.
  void walk(SubGroup group, bool with_bags, auto visit) const {
    const uint32_t from = group.index * chunk_size, to = std::min(size, from + chunk_size);
    Id loaded[kRowsInStep];
    const auto load_step = [&](uint32_t start) {
#pragma unroll
      for (uint32_t i = 0; i < kRowsInStep; ++i)
        loaded[i] = ids[std::min(start + i * kLanes + group.lane, to - 1)];
    };
    load_step(from);
    uint32_t feature = layout.first_feature(group, from), feature_end = 0;
    uint32_t bag = with_bags ? layout.first_bag(group, from) : 0;
    Rule<Id> rule{};

#pragma unroll 1
    for (uint32_t start = from; start < to; start += kLanes) {
      // The ids queue up in registers, which keeps this long body from being unrolled.
      const Id id = loaded[0];
#pragma unroll
      for (uint32_t i = 1; i < kRowsInStep; ++i) loaded[i - 1] = loaded[i];
      if ((start + kLanes - from) % (kRowsInStep * kLanes) == 0) load_step(start + kLanes);

      const uint32_t position = std::min(start + group.lane, to - 1),
                     count = std::min(to - start, kLanes);
      if (position >= feature_end) {
        feature = layout.next_feature(feature, position);
        feature_end = layout.feature_end(feature);
        rule = rules.of(feature);
      }
      const auto place = rule.place(id, ranks());
      if ((rules.ids_are_ranks ? id : place.rank) >= ranks()) rules.fault.raise();
      const uint32_t rank = std::min<Id>(place.rank, ranks() - 1);

      uint32_t peers = ~0u >> (kLanes - count);
#pragma unroll 1
      for (uint32_t bit = 0; bit < rank_bits; ++bit)
        peers &= group.vote(rank >> bit & 1) ^ ((rank >> bit & 1) - 1);
      if (with_bags) bag = layout.next_bag(group, group.from_lane(kLanes - 1, bag), position);
      visit(Item{position, rank, bag, place.id, peers, count});
    }
  }
};

template <class Id>
struct CountRanks : Partition<Id> {
  uint32_t* rank_lengths;  // [rank][bag], zeroed; null if not wanted
  uint32_t words_in_length;

  void operator()(SubGroup group, typename Partition<Id>::Scratch* scratch) const {
    const auto cursors = this->cursors_from(group, scratch, [](uint32_t) { return 0; });
    if (rank_lengths && group.index == 0 && !this->layout.adds_up_to(this->size))
      this->rules.fault.raise();
    this->walk(group, rank_lengths, [&](auto item) {
      if (item.peers >> group.lane == 1) cursors[item.rank] += __builtin_popcount(item.peers);
      sycl::group_barrier(group.lanes);
      if (rank_lengths) add_to_length(group, item);
    });
    for (uint32_t rank = group.lane; rank < this->ranks(); rank += kLanes)
      this->counts[rank * this->chunks + group.index] = cursors[rank];
  }

  // The last lane of each bag and rank adds for all of them.
  void add_to_length(SubGroup group, auto item) const {
    const uint32_t starts =
        group.vote(item.bag != group.from_lane((group.lane - 1) % kLanes, item.bag)) | 1;
    const uint32_t earlier = group.up_to_lane(), later_starts = starts & ~earlier;
    const uint32_t in_bag = ((later_starts & -later_starts) - 1) &
                            (~0u << (kLanes - 1 - __builtin_clz(starts & earlier)));
    const uint32_t peers = item.peers & in_bag;
    if (peers >> group.lane != 1) return;
    using Counter =
        sycl::atomic_ref<uint32_t, sycl::memory_order::relaxed, sycl::memory_scope::device,
                         sycl::access::address_space::global_space>;
    Counter(rank_lengths[(item.rank * this->layout.bags + item.bag) * words_in_length])
        .fetch_add(__builtin_popcount(peers));
  }
};

template <class Id>
struct MoveToRanks : Partition<Id> {
  Ends places;                                        // the scan of the counts
  Id *new_ids, *positions, *destinations, *id_ranks;  // each may be null
  WeightMover move_weights;

  void operator()(SubGroup group, typename Partition<Id>::Scratch* scratch) const {
    const auto cursors =
        this->cursors_from(group, scratch, [&](uint32_t at) { return places.start(at); });
    this->walk(group, positions, [&](auto item) {
      const uint32_t after =
          cursors[item.rank] + __builtin_popcount(item.peers & group.up_to_lane());
      sycl::group_barrier(group.lanes);
      if (item.peers >> group.lane == 1) cursors[item.rank] = after;
      sycl::group_barrier(group.lanes);

      const uint32_t destination = after - 1;
      if (group.lane < item.count) {
        if (new_ids) new_ids[destination] = item.new_id;
        if (positions) positions[destination] = item.position - this->layout.bag_start(item.bag);
        if (destinations) destinations[item.position] = destination;
        if (id_ranks) id_ranks[item.position] = item.rank;
      }
      move_weights(group, item.position - std::min(group.lane, item.count - 1), item.count,
                   destination);
    });
  }
};

}  // namespace fbgemm_xpu
