// The family's kernels, as its operators see them.
#pragma once
#include "runtime/types.hpp"

namespace fbgemm_xpu::kernels {

// Scans each of `rows` rows. Those of `sums` may be longer by one, for the total.
void cumsum(const Stream& stream, Buffer terms, uint32_t rows, bool inclusive, Buffer sums);

// Counts from zero in each segment. `offsets` need not have the last one's end.
void count_in_segments(const Stream& stream, Buffer offsets, uint32_t segments, Buffer counted);

// Segment s starts at `bounds[s] * scale`.
void segment_sums(const Stream& stream, Buffer bounds, uint32_t scale, Buffer values, Buffer sums);

// The ids of some features, each with `batch_size` lists.
struct Features {
  Buffer offsets, ids;
  uint32_t count, batch_size;
};

// Where each feature's ids go in one space of keys, and which features share a table.
struct HashSpace {
  Buffer size_cumsum, table_offsets;
};

void find_hash_space(const Stream& stream, const Features& features, const HashSpace& space);

// Sorts the keys, and counts the distinct ones up to each into `distinct`.
Workspace::Sorted rank_keys(const Stream& stream, const Features& features, const HashSpace& space,
                            Buffer distinct);

struct Deduplicated {
  Buffer lengths, offsets, ids, reverse_index;
};

void deduplicate(const Stream& stream, const Features& features, const HashSpace& space,
                 const Workspace::Sorted& sorted, Buffer distinct, const Deduplicated& result);

}  // namespace fbgemm_xpu::kernels
