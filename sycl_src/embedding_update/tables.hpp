// A list of the tables, checked once for all kernels of a backward pass.
#pragma once
#include "embedding_lookup/layout.hpp"
#include "embedding_update/kernels.hpp"

namespace fbgemm_xpu {

// An entry for each feature, so a shared table has several that are alike.
struct Tables {
  struct alignas(8) Rows {
    uint32_t first, count;

    // A row's key is one more than its number, which leaves zero for ids that name no row.
    uint32_t row(uint32_t key) const { return key - 1 - first; }
    bool hold(uint32_t key) const { return row(key) < count; }
  };

  struct alignas(8) Memory {
    uint64_t weights, states[4];
    uint32_t column, width;
  };

  Rows* rows;
  Memory* memory;
  uint32_t count;

  // A feature whose table has this key, which is not zero.
  uint32_t find(SubGroup group, uint32_t key) const {
#pragma unroll 1
    for (uint32_t first = 0; first < count; first += kLanes)
      if (const uint32_t found =
              group.vote(rows[std::min(first + group.lane, count - 1)].hold(key)))
        return first + __builtin_ctz(found);
    return 0;
  }
};

// A sub-group describes a feature. Unless its weights and state all fit, its table has no rows.
struct DescribeTables {
  struct State {
    const uint64_t* starts;
    uint64_t size;
  };

  Layout layout;
  const uint64_t* first_rows;
  uint32_t row_bits;
  State states[4];
  Tables tables;

  void operator()(SubGroup group) const {
    const uint32_t feature = group.index;
    const Layout::Table table = layout.table(group, feature, 4, 4);
    const uint64_t all_rows = first_rows[tables.count];
    const Span rows = span_of(group, first_rows, tables.count, feature, all_rows);
    // This also catches a table of no rows, which starts where the next one does.
    bool fits = rows.size * table.width == table.size;
    fits &= all_rows >> row_bits == 0 && table.width > 0 && table.width <= layout.result_size;

    Tables::Memory memory{table.start, {}, table.column, table.width};
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i) {
      if (!states[i].starts) continue;
      const uint64_t start = memory.states[i] = states[i].starts[feature];
      const bool of_elements = i < 2;
      fits &= start <= states[i].size &&
              (of_elements ? table.size : rows.size) <= states[i].size - start &&
              !(of_elements && start % 4);
    }
    if (group.lane > 0) return;
    tables.rows[feature] = {uint32_t(rows.start), fits ? uint32_t(rows.size) : 0};
    tables.memory[feature] = memory;
  }
};

inline Tables describe_tables(const Stream& stream, const kernels::Backward& backward,
                              const kernels::Step& step) {
  const uint32_t count = backward.lookup.bags.features;
  const Buffer scratch =
      stream.workspace->scratch(int64_t(count) * (1 + sizeof(Tables::Memory) / 8), 8);
  const Tables tables{scratch.as<Tables::Rows>(), scratch.part(count, 0).as<Tables::Memory>(),
                      count};
  DescribeTables kernel{
      {stream, backward.lookup}, backward.first_rows.as<uint64_t>(), backward.row_bits, {}, tables};
  for (uint32_t i = 0; i < 4; ++i)
    kernel.states[i] = {step.states[i].starts.as<uint64_t>(), step.states[i].size};
  launch(stream, count, kernel);
  return tables;
}

}  // namespace fbgemm_xpu
