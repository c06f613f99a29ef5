// Where an id goes: its rank, and its number there. Ids are unsigned here, so a negative one lies
// outside every table, and is dealt in turn like the others that do.
#pragma once
#include "bucketize/kernels.hpp"
#include "primitives/device_list.hpp"
#include "primitives/divisor.hpp"
#include "primitives/search.hpp"

namespace fbgemm_xpu {

// Falls back on true division only for numbers of 2^31 or more.
template <class Id>
class WideDivisor {
 public:
  struct Result {
    Id quotient, remainder;
  };

  WideDivisor() = default;
  explicit WideDivisor(Id value) : value_(value ? value : 1), narrow_(uint32_t(value)) {}

  Divisor narrow() const { return narrow_; }

  Result divide(Id dividend) const {
    if ((dividend | value_) <= Id(kMaxElements)) {
      const auto [quotient, remainder] = narrow_.divide(dividend);
      return {quotient, remainder};
    }
    const Id quotient = dividend / value_;
    return {quotient, dividend - quotient * value_};
  }

 private:
  Id value_;
  Divisor narrow_;
};

// One feature's sharding.
template <class Id>
struct Rule {
  struct Place {
    uint32_t rank;
    Id id;
  };

  Id table_size;  // zero if no id is inside the table
  WideDivisor<Id> shard_size, blocks;
  Divisor blocks_in_shard;
  const Id* boundaries;  // null for even shards
  uint32_t boundary_count;
  bool keep_id;
  // The usual case takes one narrow division. It holds for ids below `usual_ids`.
  uint32_t usual_ids = 0;
  Divisor usual_divisor;

  Place place_usual(uint32_t id) const {
    const auto [quotient, remainder] = usual_divisor.divide(id);
    const bool in_turn = table_size == 0;
    return {in_turn ? remainder : quotient, keep_id ? id : in_turn ? quotient : remainder};
  }

  Place place(Id id, uint32_t ranks) const {
    Place place = boundaries ? between_boundaries(id, ranks) : in_even_shards(id);
    if (keep_id) place.id = id;
    return place;
  }

  Place in_even_shards(Id id) const {
    const bool inside = id < table_size;
    const auto [quotient, remainder] =
        (inside ? WideDivisor(shard_size) : WideDivisor(blocks)).divide(id);
    return inside ? Place{uint32_t(quotient), remainder}
                  : Place{blocks_in_shard.divide(remainder).quotient, quotient};
  }

  // Without a block size, an id stands for the start of the block that it is dealt to.
  Place between_boundaries(Id id, uint32_t ranks) const {
    Id sought = id, in_block = 0;
    if (table_size == 0) {
      const auto [quotient, block] = blocks.divide(id);
      sought = block * blocks.divide(boundaries[boundary_count - 1]).quotient, in_block = quotient;
    }
    const uint32_t shard =
        search(0, boundary_count, [&](uint32_t at) { return boundaries[at] <= sought; }) - 1;
    const Place place = shard < ranks ? Place{shard, id - boundaries[shard]}
                                      : Place{uint32_t(id % ranks), id / ranks};
    return {place.rank, table_size == 0 ? in_block : place.id};
  }
};

template <class Id>
struct Rules {
  Rules(const Stream& stream, const kernels::Sharding& sharding)
      : block_sizes(sharding.block_sizes.as<Id>()),
        total_blocks(sharding.total_blocks.as<Id>()),
        keep_by_feature(sharding.keep_ids_by_feature.as<uint8_t>()),
        boundaries(stream, sharding.boundaries),
        ranks(sharding.ranks),
        keep(sharding.keep_ids),
        ids_are_ranks(sharding.ids_are_ranks),
        fault(stream.fault) {}

  const Id *block_sizes, *total_blocks;
  const uint8_t* keep_by_feature;
  DeviceList<Buffer> boundaries;
  Divisor ranks;
  bool keep, ids_are_ranks;
  Fault fault;

  Rule<Id> of(uint32_t feature) const {
    const Id block_size = block_sizes ? block_sizes[feature] : ids_are_ranks;
    const Id blocks = total_blocks ? total_blocks[feature] : ranks.value();
    const Buffer bounds = boundaries.size() ? boundaries[feature] : Buffer{};
    const auto [in_shard, left_over] = ranks.divide(blocks);
    if (std::make_signed_t<Id>(block_size) < 0 || blocks - 1 >= Id(kMaxElements) ||
        (left_over && !bounds))
      fault.raise();
    Rule<Id> rule{bounds ? block_size : block_size * blocks,
                  WideDivisor<Id>(block_size * in_shard),
                  WideDivisor<Id>(blocks),
                  Divisor(in_shard),
                  bounds.as<Id>(),
                  bounds.size,
                  keep_by_feature ? keep_by_feature[feature] != 0 : keep};
    const bool narrow =
        (block_size | blocks) <= Id(kMaxElements) && uint64_t(block_size) * blocks <= kMaxElements;
    if (!bounds && !left_over && narrow && (block_size > 0 || in_shard == 1)) {
      rule.usual_ids = block_size ? rule.table_size : kMaxElements;
      rule.usual_divisor = block_size ? rule.shard_size.narrow() : ranks;
    }
    return rule;
  }
};

}  // namespace fbgemm_xpu
