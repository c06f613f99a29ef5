// The family's kernels, as its operators see them.
#pragma once
#include "runtime/types.hpp"

namespace fbgemm_xpu::kernels {

void invert_permute(const Stream& stream, Buffer permute, Buffer inverse);

void expand_permute(const Stream& stream, Buffer permute, Buffer input_offsets,
                    Buffer output_offsets, Buffer expanded);

// Ads are laid out [request][table][ad] before reordering, and [table][request][ad] after it.
struct AdBatch {
  Buffer batch_offsets;  // the first ad of each request
  uint32_t tables;
  uint32_t ads;
  uint32_t padded_ads;  // the reordered layout's slots for each table
  bool broadcast;       // the input has one entry for all the ads of a request
};

void reorder_ad_lengths(const Stream& stream, const AdBatch& batch, Buffer lengths,
                        Buffer reordered);

// `values` has rows of `width` elements. Under broadcast, that is 1.
void reorder_ad_lists(const Stream& stream, const AdBatch& batch, Buffer offsets, Buffer values,
                      uint32_t width, Buffer reordered_offsets, Buffer reordered);

}  // namespace fbgemm_xpu::kernels
