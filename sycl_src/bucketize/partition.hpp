// Bucketizing keeps the order of bags, and of ids within a bag. It is therefore one stable
// partition of all the ids by rank, however they are divided into bags.
//
// A sub-group owns a chunk of the ids, and a cursor for each rank. One launch counts from zero. A
// scan turns those counts into each chunk's place, and a second launch counts on from there, moving
// the ids. Atomics only count, so the result is deterministic.
#pragma once
#include <algorithm>

#include "bucketize/bag_layout.hpp"
#include "bucketize/sharding.hpp"
#include "bucketize/weight_mover.hpp"
#include "primitives/batches.hpp"
#include "primitives/counters.hpp"

namespace fbgemm_xpu {

// What the two launches share.
template <class Id>
struct Partition {
  static constexpr uint32_t kRowsInStep = 4, kLocalRanks = 512;
  using Scratch = std::array<uint32_t, kLocalRanks / kLanes>;

  using Places = std::array<typename Rule<Id>::Place, kRowsInStep>;

  struct Cursors {
    uint32_t *first, stride;

    uint32_t& operator[](uint32_t rank) const { return first[rank * stride]; }
  };

  Rules<Id> rules;
  BagLayout layout;
  const Id* ids;
  uint32_t* counts;  // [rank][chunk]
  uint32_t size, chunk_size, chunks;
  uint32_t* rank_lengths;  // [rank][bag]; null if not wanted
  uint32_t words_in_length;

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

  // Calls `visit(start, stop, places)` for each step of the chunk. Row i of a step has one id for
  // each lane, and `places[i]` says where it goes. Lanes past `stop` repeat the last id.
  void walk(SubGroup group, auto visit) const {
    const uint32_t from = group.index * chunk_size, to = std::min(size, from + chunk_size);
    const auto load_step = [&](uint32_t start) {
      std::array<Id, kRowsInStep> loaded;
#pragma unroll
      for (uint32_t i = 0; i < kRowsInStep; ++i)
        loaded[i] = ids[std::min(start + i * kLanes + group.lane, to - 1)];
      return loaded;
    };
    uint32_t feature = layout.first_feature(group, from), feature_end = 0;
    Rule<Id> rule{};
    const auto advance_to = [&](uint32_t position) {
      if (position < feature_end) return;
      feature = layout.next_feature(feature, position);
      feature_end = layout.feature_end(feature);
      rule = rules.of(feature);
    };

    auto next = load_step(from);
    advance_to(from);
#pragma unroll 1
    for (uint32_t start = from; start < to; start += kRowsInStep * kLanes) {
      const uint32_t stop = std::min(to, start + kRowsInStep * kLanes);
      auto own = next;
      next = load_step(stop);
      Places places;
      bool usual = stop <= feature_end;
#pragma unroll
      for (uint32_t i = 0; i < kRowsInStep; ++i) {
        usual &= own[i] < rule.usual_ids;
        places[i] = rule.place_usual(own[i]);
      }
#pragma unroll 1
      for (uint32_t i = 0; i < kRowsInStep && !usual; ++i) {
        advance_to(std::min(start + i * kLanes + group.lane, stop - 1));
        const Id id = pop_front(own);
        const auto [rank, new_id] = rule.place(id, ranks());
        if ((rules.ids_are_ranks ? id : rank) >= ranks()) rules.fault.raise();
        pop_front(places);
        places.back() = {std::min(rank, ranks() - 1), new_id};
      }
      visit(start, stop, places);
    }
  }
};

// The sub-groups past the last chunk zero the new lengths, which saves a launch.
template <class Id>
struct CountRanks : Partition<Id> {
  static constexpr uint32_t kLengthsToZero = 1024;

  uint32_t lengths;

  void operator()(SubGroup group, typename Partition<Id>::Scratch* scratch) const {
    if (group.index >= this->chunks) return zero_lengths(group, group.index - this->chunks);
    const auto cursors = this->cursors_from(group, scratch, [](uint32_t) { return 0; });
    this->walk(group, [&](uint32_t start, uint32_t stop, const auto& places) {
#pragma unroll
      for (uint32_t i = 0; i < places.size(); ++i)
        if (start + i * kLanes + group.lane < stop)
          ++Counter<sycl::memory_scope::work_group>(cursors[places[i].rank]);
    });
    sycl::group_barrier(group.lanes);
    for (uint32_t rank = group.lane; rank < this->ranks(); rank += kLanes)
      this->counts[rank * this->chunks + group.index] = cursors[rank];
  }

  void zero_lengths(SubGroup group, uint32_t part) const {
    if (part == 0 && !this->layout.adds_up_to(this->size)) this->rules.fault.raise();
    const uint32_t first = part * kLengthsToZero, words = this->words_in_length;
    uint32_t* const own = this->rank_lengths + first * words;
    for (uint32_t at = group.lane; at < std::min(lengths - first, kLengthsToZero) * words;
         at += kLanes)
      own[at] = 0;
  }
};

template <class Id>
struct MoveToRanks : Partition<Id> {
  Ends places;                                        // the scan of the counts
  Id *new_ids, *positions, *destinations, *id_ranks;  // each may be null
  WeightMover move_weights;

  void operator()(SubGroup group, typename Partition<Id>::Scratch* scratch) const {
    const BagLayout& layout = this->layout;
    const auto cursors =
        this->cursors_from(group, scratch, [&](uint32_t at) { return places.start(at); });
    uint32_t bag = this->rank_lengths ? layout.first_bag(group, group.index * this->chunk_size) : 0;

    const auto move_row = [&](uint32_t start, uint32_t count, uint32_t rank, Id new_id) {
      const uint32_t position = start + std::min(group.lane, count - 1),
                     peers = lanes_alike<1>(group, rank, this->ranks(), group.lane < count);
      const uint32_t destination = count_in_turn(group, cursors[rank], peers);

      if (this->rank_lengths) {
        bag = layout.next_bag(group, group.from_lane(kLanes - 1, bag), position);
        const uint32_t in_bag = peers & lanes_of_bag(group, bag);
        if (is_last_of(group, in_bag))
          Counter<sycl::memory_scope::device>(
              this->rank_lengths[(rank * layout.bags + bag) * this->words_in_length]) +=
              __builtin_popcount(in_bag);
      }
      if (group.lane < count) {
        if (new_ids) new_ids[destination] = new_id;
        if (positions) positions[destination] = position - layout.bag_start(bag);
        if (destinations) destinations[position] = destination;
        if (id_ranks) id_ranks[position] = rank;
      }
      move_weights(group, start, count, destination);
    };
    this->walk(group, [&](uint32_t start, uint32_t stop, auto& places) {
#pragma unroll 1
      for (; start < stop; start += kLanes) {
        const auto [rank, new_id] = pop_front(places);
        move_row(start, std::min(stop - start, kLanes), rank, new_id);
      }
    });
  }

  static uint32_t lanes_of_bag(SubGroup group, uint32_t bag) {
    const uint32_t starts = group.vote(bag != group.from_lane((group.lane - 1) % kLanes, bag)) | 1;
    const uint32_t later = starts & ~group.up_to_lane(),
                   first = kLanes - 1 - __builtin_clz(starts & group.up_to_lane());
    return ((later & -later) - 1) & ~0u << first;
  }
};

}  // namespace fbgemm_xpu
