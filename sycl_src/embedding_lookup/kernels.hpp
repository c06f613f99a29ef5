// The family's kernels, as its operators see them.
#pragma once
#include "embedding_lookup/lookup.hpp"
#include "quantize/kernels.hpp"

namespace fbgemm_xpu::kernels {

// The tables hold floats or halves.
void look_up(const Stream& stream, const Lookup& lookup);

// The tables are bytes, in these formats.
struct RowFormats {
  Buffer types;      // each feature's SparseType
  uint32_t present;  // a bit for each of those
  uint32_t alignment;
  Fp8Format fp8;
};

void look_up_quantized(const Stream& stream, const Lookup& lookup, const RowFormats& formats);

// FBGEMM's numbers for them.
enum class BoundsMode { kFatal, kWarning, kIgnore };

void check_bounds(const Stream& stream, const Bags& bags, Buffer rows, BoundsMode mode,
                  Buffer warnings);

// A map's entries are new ids, or with `hashed`, pairs of an old and a new one.
void remap_ids(const Stream& stream, const Bags& bags, const Storage& maps, bool hashed,
               Buffer remapped);

// Batches that differ by feature and by rank. A block is the bags of one feature and one rank.
struct VariableBatch {
  uint32_t features, ranks;
  Buffer first_bags;
  Buffer first_of_ranks;  // within each feature
  Buffer block_places;    // by rank and then feature
  Buffer columns;         // if absent, every feature has `width`
  uint32_t width, sample_bits;
};

// `labels` has each bag's feature above `sample_bits`, and its sample below.
void place_bags(const Stream& stream, const VariableBatch& batch, Buffer places, Buffer labels);

}  // namespace fbgemm_xpu::kernels
