// Checks and result shapes of the family that selects rows of dense tables. FBGEMM has no operators
// that could serve as the gradients, so those have private names.
#include <vector>

#include "index_select/kernels.hpp"
#include "runtime/operator.hpp"

namespace fbgemm_xpu {
namespace {

using Tables = std::vector<kernels::Table>;

const Tables& checked(const Call& call, const char* indices_name, const Tables& tables) {
  int64_t rows = 0, indices = 0;
  for (const kernels::Table& table : tables) {
    call.expect(table.rows > 0 || table.indices.size == 0, indices_name,
                " to be empty for a table without rows, got ", table.indices.size, " elements");
    rows += table.rows, indices += table.indices.size;
  }
  call.expect_size("the rows of all tables", rows);
  call.expect_size("the indices of all tables", indices);
  return tables;
}

// Checks a list of tensors with rows and a list of their indices, and makes them contiguous.
void check_group(const Call& call, const char* name, Tensors& group, Dtypes dtypes,
                 const char* indices_name, Tensors& indices) {
  call.expect(group.size() == indices.size(), indices_name, " to have ", group.size(),
              " tensors, like ", name, ", got ", indices.size());
  for (size_t i = 0; i < group.size(); ++i) {
    group[i] = i == 0 ? call.input(name, group[i], dtypes)
                      : call.input(name, group[i], {group[0].scalar_type()});
    call.expect(group[i].dim() > 0, name, " to have at least 1 dimension, got 0");
    call.expect_size(name, group[i].size(0));
    indices[i] = call.input_1d(indices_name, indices[i], kIndexTypes);
  }
}

kernels::Table whole_table(const Tensor& values, const Tensor& indices, const Tensor& selected) {
  const uint32_t width = row_width(values);
  return {buffer(values),           buffer(indices), buffer(selected),
          uint32_t(values.size(0)), width,           width};
}

Tensors select_from_each(const Call& call, const char* name, Tensors inputs,
                         const char* indices_name, Tensors indices) {
  check_group(call, name, inputs, kNumberTypes, indices_name, indices);
  Tensors results;
  Tables tables;
  for (size_t i = 0; i < inputs.size(); ++i) {
    results.push_back(call.output_rows(inputs[i], indices[i].numel()));
    tables.push_back(whole_table(inputs[i], indices[i], results[i]));
  }
  kernels::select_rows(call.stream(), checked(call, indices_name, tables));
  return results;
}

// The last three arguments tune FBGEMM's kernels, and change no result.
Tensor index_select_dim0(const Call& call, Tensor input, Tensor indices, std::optional<int64_t>,
                         std::optional<int64_t>, std::optional<bool>) {
  return select_from_each(call, "input", {input}, "indices", {indices})[0];
}
FBGEMM_XPU_OPERATOR(
    index_select_dim0,
    "index_select_dim0(Tensor input, Tensor indices, SymInt? consecutive_range_start=0, "
    "SymInt? consecutive_range_length=0, bool? skip_indices_sorting_fwd=None) -> Tensor");

Tensors group_select(const Call& call, Tensors inputs, Tensors indices) {
  return select_from_each(call, "input_group", std::move(inputs), "indices_group",
                          std::move(indices));
}
FBGEMM_XPU_OPERATOR(
    group_select,
    "group_index_select_dim0(Tensor[] input_group, Tensor[] indices_group) -> Tensor[]");

Tensors group_add(const Call& call, Tensors grads, Tensors indices, Sizes rows) {
  check_group(call, "grad_group", grads, kGradientTypes, "indices_group", indices);
  call.expect(rows.size() == grads.size(), "rows to have ", grads.size(),
              " entries, like grad_group, got ", rows.size());
  Tensors sums;
  Tables tables;
  for (size_t i = 0; i < grads.size(); ++i) {
    call.expect(grads[i].size(0) == indices[i].numel(), "grad_group to have a row for each of ",
                indices[i].numel(), " indices, got ", grads[i].size(0));
    sums.push_back(call.output_rows(grads[i], rows[i]));
    tables.push_back(whole_table(sums[i], indices[i], grads[i]));
  }
  kernels::add_rows(call.stream(), checked(call, "indices_group", tables));
  return sums;
}
FBGEMM_XPU_OPERATOR(group_add,
                    "_group_index_add_dim0(Tensor[] grad_group, Tensor[] indices_group, SymInt[] "
                    "rows) -> Tensor[]");

// Tables that lie one after another in flat tensors. Their selected rows do too, or else side by
// side.
struct FlatTables {
  FlatTables(const Call& call, const Tensor& given_indices, const Sizes& counts, const Sizes& rows,
             const Sizes& widths, bool side_by_side)
      : counts(counts), rows(rows), widths(widths), side_by_side(side_by_side) {
    call.expect(rows.size() == counts.size() && widths.size() == counts.size(),
                "input_rows and input_columns to have ", counts.size(),
                " entries, like input_num_indices, got ", rows.size(), " and ", widths.size());
    int64_t count = 0;
    for (size_t i = 0; i < counts.size(); ++i) {
      call.expect(!side_by_side || counts[i] == counts[0],
                  "input_num_indices to be equal with permute_output_dim_0_1, got ", counts[0],
                  " and ", counts[i]);
      size += call.size_of("input_rows and input_columns", {rows[i], widths[i]});
      selected_size += call.size_of("input_num_indices and input_columns", {counts[i], widths[i]});
      count += counts[i], total_width += widths[i];
    }
    indices = call.input_sized("indices", given_indices, kIndexTypes, count,
                               "the sum of input_num_indices");
  }

  Tables in(Buffer values, Buffer selected) const {
    const Buffer all_indices = buffer(*indices);
    Tables tables;
    uint32_t value = 0, index = 0, target = 0;
    for (size_t i = 0; i < counts.size(); ++i) {
      tables.push_back({values.part(value, rows[i] * widths[i]), all_indices.part(index, counts[i]),
                        selected.part(target, 0), uint32_t(rows[i]), uint32_t(widths[i]),
                        uint32_t(side_by_side ? total_width : widths[i])});
      value += rows[i] * widths[i], index += counts[i],
          target += (side_by_side ? 1 : counts[i]) * widths[i];
    }
    return tables;
  }

  const Sizes &counts, &rows, &widths;
  bool side_by_side;
  int64_t size = 0, selected_size = 0, total_width = 0;
  Optional indices;
};

Tensor batch_select(const Call& call, Tensor inputs, Tensor indices, Sizes counts, Sizes rows,
                    Sizes widths, bool side_by_side) {
  const FlatTables flat(call, indices, counts, rows, widths, side_by_side);
  inputs = call.input_sized("inputs", inputs, kNumberTypes, flat.size,
                            "as input_rows and input_columns give");
  const Tensor selected = call.output(inputs, {flat.selected_size});
  kernels::select_rows(call.stream(),
                       checked(call, "indices", flat.in(buffer(inputs), buffer(selected))));
  return selected;
}
FBGEMM_XPU_OPERATOR(
    batch_select,
    "batch_index_select_dim0(Tensor inputs, Tensor indices, SymInt[] input_num_indices, "
    "SymInt[] input_rows, SymInt[] input_columns, bool permute_output_dim_0_1=False) -> Tensor");

Tensor batch_add(const Call& call, Tensor grad, Tensor indices, Sizes counts, Sizes rows,
                 Sizes widths, bool side_by_side) {
  const FlatTables flat(call, indices, counts, rows, widths, side_by_side);
  grad = call.input_sized("grad", grad, kGradientTypes, flat.selected_size,
                          "as input_num_indices and input_columns give");
  const Tensor sums = call.output(grad, {flat.size});
  kernels::add_rows(call.stream(), checked(call, "indices", flat.in(buffer(sums), buffer(grad))));
  return sums;
}
FBGEMM_XPU_OPERATOR(
    batch_add,
    "_batch_index_add_dim0(Tensor grad, Tensor indices, SymInt[] input_num_indices, "
    "SymInt[] input_rows, SymInt[] input_columns, bool permute_output_dim_0_1=False) -> Tensor");

}  // namespace
}  // namespace fbgemm_xpu
