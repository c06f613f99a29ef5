// A matrix product for each list, straight from the jagged rows. A team of lanes owns a tile of the
// results, and takes the terms of their sums in turn. A tile's rows and columns are spread evenly,
// so neighbouring teams take neighbouring elements, and any width fills a sub-group.
#pragma once
#include <bit>

#include "jagged_dense/kernels.hpp"
#include "primitives/divisor.hpp"
#include "primitives/lists.hpp"
#include "primitives/numbers.hpp"

namespace fbgemm_xpu {

template <class T, uint32_t kColumns>
struct MultiplyLists {
  static constexpr uint32_t kRows = 4, kBatch = sizeof(T) > 4 ? 1 : kColumns > 1 ? 2 : 4;
  using Sums = std::array<SumOf<T>, kRows * kColumns>;

  struct Factors {
    std::array<T, kRows> left;
    std::array<T, kColumns> right;
  };

  // A tile's first row and column, and the distance between its rows.
  struct Tile {
    uint32_t row, column, apart;
  };

  Lists lists;
  const T *left, *right;
  T* results;
  uint32_t width, columns;  // of `left`, and of the results
  Divisor across, down;     // a list's tiles that run side by side
  uint32_t team_bits, sub_groups;
  bool both_jagged, transposed;
  Fault fault;

  void operator()(SubGroup group) const {
    const uint32_t team = 1 << team_bits, member = group.lane & (team - 1);
    const auto [line, first_column] =
        across.divide(group.index * (kLanes >> team_bits) + (group.lane >> team_bits));
    const auto [list, first_row] = down.divide(line);
    const Lists::Extent extent = lists.extent(list, fault);
    const uint32_t rows = list >= lists.count ? 0 : both_jagged ? width : extent.length;
    const uint32_t kept = both_jagged ? rows : extent.kept;
    T* const own = results + (both_jagged ? list * width : extent.start) * columns;
#pragma unroll 1
    for (Tile tile{first_row, first_column, divide_up(rows, kRows)};
         group.vote(tile.row < tile.apart); tile.row += down.value()) {
      Sums sums{};
      if (tile.row < std::min(kept, tile.apart)) sums = add_up(list, extent, kept, tile, member);
      sums = group.combine(sums, 1, team, ElementSums{});
      if (member > 0 || tile.row >= tile.apart) continue;
#pragma unroll
      for (uint32_t i = 0; i < sums.size(); ++i) {
        const uint32_t row = tile.row + i / kColumns * tile.apart,
                       column = tile.column + i % kColumns * across.value();
        if (row < rows && column < columns)
          own[row * columns + column] = T(row < kept ? sums[i] : 0);
      }
    }
    if (!both_jagged) lists.clear_unlisted(group.index, group.lane, sub_groups, columns, results);
  }

  // One lane's part of the sums. A tile that reaches past the results repeats their last line.
  Sums add_up(uint32_t list, Lists::Extent extent, uint32_t rows, Tile tile,
              uint32_t member) const {
    const uint32_t left_step = both_jagged ? width : 1, right_step = transposed ? 1 : columns;
    const auto lefts = tabulate<kRows>([&](uint32_t i) {
      const uint32_t row = std::min(tile.row + i * tile.apart, rows - 1);
      return left + (extent.start * width + row * (both_jagged ? 1 : width));
    });
    const auto rights = tabulate<kColumns>([&](uint32_t i) {
      const uint32_t column = std::min(tile.column + i * across.value(), columns - 1);
      return right + ((both_jagged ? extent.start : list * width) * columns +
                      column * (transposed ? width : 1));
    });
    const auto load = [&](uint32_t term) {
      return Factors{tabulate<kRows>([&](uint32_t i) { return lefts[i][term * left_step]; }),
                     tabulate<kColumns>([&](uint32_t i) { return rights[i][term * right_step]; })};
    };
    Sums sums{};
    const auto add = [&](const Factors& factors) {
      sums = tabulate<kRows * kColumns>([&](uint32_t i) {
        return sycl::fma(SumOf<T>(factors.left[i / kColumns]),
                         SumOf<T>(factors.right[i % kColumns]), sums[i]);
      });
    };
    // The last terms go singly: a test for each term of a batch would keep its loads apart.
    const uint32_t terms = both_jagged ? extent.kept : width, team = 1 << team_bits;
    uint32_t term = member;
#pragma unroll 1
    for (; term + (kBatch - 1) * team < terms; term += kBatch * team) {
      const auto batch = tabulate<kBatch>([&](uint32_t i) { return load(term + i * team); });
#pragma unroll
      for (const Factors& factors : batch) add(factors);
    }
#pragma unroll 1
    for (; kBatch > 1 && term < terms; term += team) add(load(term));
    return sums;
  }
};

template <class T, uint32_t kColumns>
void multiply_lists_as(const Stream& stream, const kernels::ListProducts& products,
                       Buffer results) {
  using Kernel = MultiplyLists<T, kColumns>;
  constexpr uint32_t kTeamIfTransposed = 4, kLeastTerms = 4, kMostTerms = 32;
  const Lists lists(products.offsets, products.rows, products.max_length);
  const bool both_jagged = products.form == products.kJagged,
             transposed = products.form == products.kTransposed;
  const uint32_t count = std::max(lists.count, 1u), mean = lists.entries / count,
                 longest = std::min(lists.max_length, lists.entries);

  // Lanes that the device has to spare go to more tiles of the longest list, and then to teams.
  const uint32_t across = divide_up(products.columns, kColumns),
                 spare = stream.limits.resident_items / (count * across);
  const uint32_t down = both_jagged ? divide_up(products.width, Kernel::kRows)
                                    : std::max({std::min(spare, divide_up(longest, Kernel::kRows)),
                                                mean / Kernel::kRows, 1u});
  const uint32_t most = (both_jagged ? longest : products.width) / kLeastTerms;
  // The terms of a transposed matrix are neighbours in memory, so a team reads them together.
  const uint32_t wanted =
      std::max({spare / down / 2, transposed && products.width >= kLanes ? kTeamIfTransposed : 1,
                both_jagged ? longest / kMostTerms : 1});
  const uint32_t team = std::bit_floor(std::clamp(std::min(wanted, most), 1u, kLanes));
  const uint32_t sub_groups = divide_up(count * down * across, kLanes / team);
  launch(
      stream, sub_groups,
      Kernel{lists, products.left.as<T>(), products.right.as<T>(), results.as<T>(), products.width,
             products.columns, Divisor(across), Divisor(down), uint32_t(std::countr_zero(team)),
             sub_groups, both_jagged, transposed, stream.fault});
}

}  // namespace fbgemm_xpu
