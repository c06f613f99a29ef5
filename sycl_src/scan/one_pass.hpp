// The scan of a long row, which reads it once.
//
// A work-group keeps its chunk in registers. It posts the chunk's total, looks back over the posts
// of earlier chunks to the nearest that covers all before it, and then posts such a sum itself.
// SYCL does not promise that other work-groups make progress, so it adds up a chunk itself if the
// post does not come soon. Sums of integers are the same either way.
#pragma once
#include "primitives/numbers.hpp"
#include "primitives/scan.hpp"

namespace fbgemm_xpu {

// Each half of a sum travels in one word with its kind, so posts need no fence.
template <class Sum>
struct Posts {
  static constexpr uint32_t kWords = sizeof(Sum) / 4;
  enum Kind : uint32_t { kMissing, kOfChunk, kFromStart };

  struct Post {
    Sum sum;
    uint32_t kind;
  };

  uint64_t* words;

  auto word(uint32_t chunk, uint32_t i) const {
    return sycl::atomic_ref<uint64_t, sycl::memory_order::relaxed, sycl::memory_scope::device,
                            sycl::access::address_space::global_space>(words[chunk * kWords + i]);
  }

  void write(uint32_t chunk, Post post) const {
#pragma unroll
    for (uint32_t i = 0; i < kWords; ++i)
      word(chunk, i).store(uint64_t(post.kind) << 32 | uint32_t(post.sum >> 32 * i));
  }

  Post read(uint32_t chunk) const {
    const auto halves = tabulate<kWords>([&](uint32_t i) { return word(chunk, i).load(); });
    const uint32_t kind = halves.front() >> 32;
    return {Sum(halves.back() << 32 | uint32_t(halves.front())),
            kind == halves.back() >> 32 ? kind : kMissing};
  }

  // Clears a word.
  void operator()(uint32_t index) const { words[index] = 0; }
};

template <class Sum, class Row>
struct ScanInOnePass {
  using Tile = Scan<Sum, OneRow<Row>, WorkGroup>;
  static constexpr uint32_t kTiles = 2, kChunk = kTiles * Tile::kTile, kPatience = 200;

  Row row;
  Posts<Sum> posts;

  void operator()(WorkGroup group) const {
    const uint32_t from = group.index * kChunk, to = std::min(row.size, from + kChunk);
    const auto tiles = tabulate<kTiles>([&](uint32_t i) {
      return Tile::load(group, from + i * Tile::kTile, to,
                        [&](uint32_t index) { return row.term(index); });
    });
    Sum own = 0;
#pragma unroll
    for (uint32_t i = 0; i < kTiles; ++i)
      own += Tile::lane_total(group, tiles[i], from + i * Tile::kTile, to);
    own = group.total(own);

    Sum carry = 0;
    if (group.member == 0) {
      if (group.lane == 0) posts.write(group.index, {own, posts.kOfChunk});
      carry = look_back(group);
      if (group.lane == 0) posts.write(group.index, {carry + own, posts.kFromStart});
    }
    carry = group.from_lane(0, group.from_members<Sum>(carry, 0));
#pragma unroll
    for (uint32_t i = 0; i < kTiles; ++i)
      carry += Tile::store_tile(group, row, tiles[i], from + i * Tile::kTile, to, carry);
  }

  // The sum of all chunks before this one. Lanes read the posts before `end`, nearest first.
  Sum look_back(SubGroup group) const {
    Sum before = 0;
#pragma unroll 1
    for (uint32_t end = group.index, patience = kPatience;;) {
      const auto post = group.lane < end ? posts.read(end - 1 - group.lane)
                                         : typename Posts<Sum>::Post{0, posts.kFromStart};
      const uint32_t complete = group.vote(post.kind == posts.kFromStart),
                     needed = complete ^ (complete - 1);
      uint32_t missing = group.vote(post.kind == posts.kMissing) & needed;
      if (missing && patience > 0) {
        --patience;
        continue;
      }
      before += group.sum((needed & ~missing) >> group.lane & 1 ? post.sum : 0);
      for (; missing; missing &= missing - 1)
        before += add_up(group, end - 1 - __builtin_ctz(missing));
      if (complete) return before;
      end -= kLanes;
    }
  }

  Sum add_up(SubGroup group, uint32_t chunk) const {
    Sum total = 0;
#pragma unroll 1
    for (uint32_t at = group.lane; at < kChunk; at += kLanes)
      total += Sum(row.term(chunk * kChunk + at));
    return group.sum(total);
  }
};

template <class Sum, class Row>
void scan_in_one_pass(const Stream& stream, const Row& row) {
  using Kernel = ScanInOnePass<Sum, Row>;
  const uint32_t chunks = divide_up(row.size, Kernel::kChunk);
  const Buffer words = stream.workspace->scratch(chunks * Posts<Sum>::kWords, 8);
  const Posts<Sum> posts{words.as<uint64_t>()};
  for_each(stream, words.size, posts);
  launch_work_groups(stream, chunks, Kernel{row, posts});
}

}  // namespace fbgemm_xpu
