// A matrix product for each list, straight from the jagged rows. A team of lanes owns a *band* of
// four results in one column, and takes the terms of their sums in turn. Neighbouring teams take
// neighbouring columns and then neighbouring rows, so any width fills a sub-group.
#pragma once
#include <bit>
#include <functional>

#include "jagged_dense/kernels.hpp"
#include "primitives/batches.hpp"
#include "primitives/divisor.hpp"
#include "primitives/lists.hpp"
#include "primitives/numbers.hpp"

namespace fbgemm_xpu {

template <class T>
struct MultiplyLists {
  static constexpr uint32_t kBand = 4, kBatch = sizeof(T) > 4 ? 1 : 4;
  using Sums = std::array<SumOf<T>, kBand>;

  struct Factors {
    std::array<T, kBand> left;
    T right;
  };

  Lists lists;
  const T *left, *right;
  T* results;
  uint32_t width;          // of `left`
  Divisor columns, bands;  // those of a list that run side by side
  uint32_t team_bits, sub_groups;
  bool both_jagged, transposed;
  Fault fault;

  void operator()(SubGroup group) const {
    const uint32_t team = 1 << team_bits, member = group.lane & (team - 1);
    const auto [line, column] =
        columns.divide(group.index * (kLanes >> team_bits) + (group.lane >> team_bits));
    const auto [list, first_band] = bands.divide(line);
    const Lists::Extent extent = lists.extent(list, fault);
    const uint32_t rows = list >= lists.count ? 0 : both_jagged ? width : extent.length;
    const uint32_t kept = both_jagged ? rows : extent.kept, apart = divide_up(rows, kBand);
    const uint32_t first_row = both_jagged ? list * width : extent.start;
#pragma unroll 1
    for (uint32_t band = first_band; group.vote(band < apart); band += bands.value()) {
      Sums sums{};
      if (band < std::min(kept, apart)) {
        const auto own =
            tabulate<kBand>([&](uint32_t i) { return std::min(band + i * apart, kept - 1); });
        sums = add_up(list, extent, own, column, member);
      }
#pragma unroll
      for (uint32_t i = 0; i < kBand; ++i) {
        const uint32_t row = band + i * apart;
        const SumOf<T> sum = group.combine(sums[i], 1, team, std::plus());
        if (member == 0 && band < apart && row < rows)
          results[(first_row + row) * columns.value() + column] = T(row < kept ? sum : 0);
      }
    }
    if (!both_jagged)
      lists.clear_unlisted(group.index, group.lane, sub_groups, columns.value(), results);
  }

  // One lane's part of the sums.
  Sums add_up(uint32_t list, Lists::Extent extent, std::array<uint32_t, kBand> rows,
              uint32_t column, uint32_t member) const {
    const uint32_t left_step = both_jagged ? width : 1,
                   right_step = transposed ? 1 : columns.value();
    const auto left_starts = tabulate<kBand>(
        [&](uint32_t i) { return extent.start * width + rows[i] * (both_jagged ? 1 : width); });
    const uint32_t right_start = (both_jagged ? extent.start : list * width) * columns.value() +
                                 column * (transposed ? width : 1);
    const auto load = [&](uint32_t term) {
      return Factors{
          tabulate<kBand>([&](uint32_t i) { return left[left_starts[i] + term * left_step]; }),
          right[right_start + term * right_step]};
    };
    Sums sums{};
    store_in_batches<kBatch>(member, both_jagged ? extent.kept : width, 1 << team_bits, load,
                             [&](uint32_t, const Factors& factors) {
                               sums = tabulate<kBand>([&](uint32_t i) {
                                 return sycl::fma(SumOf<T>(factors.left[i]),
                                                  SumOf<T>(factors.right), sums[i]);
                               });
                             });
    return sums;
  }
};

template <class T>
void multiply_lists_as(const Stream& stream, const kernels::ListProducts& products,
                       Buffer results) {
  using Kernel = MultiplyLists<T>;
  constexpr uint32_t kSector = 32 / sizeof(T);
  const Lists lists(products.offsets, products.rows, products.max_length);
  const bool both_jagged = products.form == products.kJagged,
             transposed = products.form == products.kTransposed;
  const uint32_t count = std::max(lists.count, 1u), mean = lists.entries / count,
                 longest = std::min(lists.max_length, lists.entries);

  // Lanes that the device has to spare go to more bands of the longest list, and then to teams.
  const uint32_t spare = stream.limits.resident_items / (count * products.columns);
  const uint32_t bands = both_jagged ? divide_up(products.width, Kernel::kBand)
                                     : std::max({std::min(spare, divide_up(longest, Kernel::kBand)),
                                                 mean / Kernel::kBand, 1u});
  const uint32_t batches = divide_up(both_jagged ? longest : products.width, Kernel::kBatch);
  // The terms of a transposed matrix are neighbours in memory, so a team reads them together.
  const uint32_t wanted = std::max(spare / bands / 2, transposed ? kSector : 1);
  const uint32_t team = std::bit_floor(std::clamp(std::min(wanted, batches), 1u, kLanes));
  const uint32_t sub_groups = divide_up(count * bands * products.columns, kLanes / team);
  launch(
      stream, sub_groups,
      Kernel{lists, products.left.as<T>(), products.right.as<T>(), results.as<T>(), products.width,
             Divisor(products.columns), Divisor(bands), uint32_t(std::countr_zero(team)),
             sub_groups, both_jagged, transposed, stream.fault});
}

}  // namespace fbgemm_xpu
