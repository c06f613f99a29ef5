// Index select on jagged rows and on keyed jagged tensors, and the gradient of each.
#pragma once
#include "jagged_select/selection.hpp"

namespace fbgemm_xpu {
namespace {

// Checks the arguments of a select or an add. One of the two offsets has an entry for each index.
struct JaggedRows {
  JaggedRows(const Call& call, const Tensor& values, const Tensor& indices, const char* ends_name,
             const Tensor& ends, const char* selected_name, const Tensor& selected_ends)
      : values(call.input("values", values, kNumberTypes, 2)),
        indices(call.input_1d("indices", indices, kIndexTypes)),
        ends(call.input_1d(ends_name, ends, kIndexTypes)),
        selected_ends(call.input_1d(selected_name, selected_ends, kIndexTypes)) {
    call.expect_elements(selected_name, selected_ends, indices.numel(), "like indices");
    selected = selection(call, "indices", this->indices, ends.numel());
  }

  Tensor values, indices, ends, selected_ends;
  kernels::Selection selected;
};

Tensor select_rows(const Call& call, Tensor values, Tensor indices, Tensor input_ends,
                   Tensor output_ends, std::optional<int64_t> rows) {
  const JaggedRows given(call, values, indices, "input_offsets", input_ends, "output_offsets",
                         output_ends);
  const Tensor result = call.output_rows(
      values, call.given_or_last("num_dense_output_rows", rows, given.selected_ends));
  kernels::select_segments(call.stream(), given.selected, row_width(values),
                           {buffer(given.values), buffer(given.ends)},
                           {buffer(result), buffer(given.selected_ends)});
  return result;
}
FBGEMM_XPU_OPERATOR(
    select_rows,
    "jagged_index_select_2d_forward_v2(Tensor values, Tensor indices, Tensor input_offsets, "
    "Tensor output_offsets, int? num_dense_output_rows=None) -> Tensor");

Tensor select_counted_rows(const Call& call, Tensor values, Tensor indices, Tensor input_ends,
                           Tensor output_ends, int64_t rows) {
  return select_rows(call, values, indices, input_ends, output_ends, rows);
}
FBGEMM_XPU_OPERATOR(
    select_counted_rows,
    "jagged_index_select_2d_forward(Tensor values, Tensor indices, Tensor input_offsets, "
    "Tensor output_offsets, int num_dense_output_rows) -> Tensor");

Tensors select_by_lengths(const Call& call, Tensor values, Tensor lengths, Tensor indices,
                          std::optional<int64_t> rows) {
  values = call.input("values", values, kNumberTypes, 2);
  lengths = call.input_1d("lengths", lengths, kIndexTypes);
  indices = call.input_1d("indices", indices, kIndexTypes);
  call.expect_size("values", values.size(0));
  const auto selected = selection(call, "indices", indices, lengths.numel());

  const Tensor new_lengths = call.output(lengths, indices.sizes());
  const BothEnds ends(call, lengths.numel(), indices.numel());
  kernels::select_lengths(call.stream(), selected, 1, values.size(0), ends.for_input(lengths),
                          ends.for_output(buffer(new_lengths)));
  const Tensor result =
      call.output_rows(values, ends.output_size(call, "num_dense_output_rows", rows));
  kernels::select_segments(call.stream(), selected, row_width(values), ends.input(buffer(values)),
                           ends.output(buffer(result)));
  return {result, new_lengths};
}
FBGEMM_XPU_OPERATOR(select_by_lengths,
                    "jagged_index_select(Tensor values, Tensor lengths, Tensor indices, "
                    "int? num_dense_output_rows=None) -> Tensor[]");

Tensor add_rows(const Call& call, Tensor values, Tensor indices, Tensor input_ends,
                Tensor output_ends, int64_t input_rows, int64_t output_rows) {
  const JaggedRows given(call, values, indices, "output_offsets", output_ends, "input_offsets",
                         input_ends);
  call.expect(input_rows >= 0 && input_rows <= values.size(0), "num_dense_input_rows to be 0 to ",
              values.size(0), ", the rows of values, got ", input_rows);
  call.expect_size("num_output_rows", output_rows);
  call.expect_segments("output_offsets", output_ends.numel());
  const Tensor sums = call.output_rows(values, output_rows);
  const int64_t width = row_width(values);
  kernels::add_segments(
      call.stream(), given.selected, width,
      {buffer(given.values).part(0, input_rows * width), buffer(given.selected_ends)},
      {buffer(sums), buffer(given.ends)});
  return sums;
}
FBGEMM_XPU_OPERATOR(
    add_rows,
    "jagged_index_add_2d_forward(Tensor values, Tensor indices, Tensor input_offsets, "
    "Tensor output_offsets, int num_dense_input_rows, int num_output_rows) -> Tensor");

Tensor add_rows_v2(const Call& call, Tensor values, Tensor indices, Tensor input_ends,
                   Tensor output_ends, int64_t output_rows, int64_t input_rows) {
  return add_rows(call, values, indices, input_ends, output_ends, input_rows, output_rows);
}
FBGEMM_XPU_OPERATOR(
    add_rows_v2,
    "jagged_index_add_2d_forward_v2(Tensor values, Tensor indices, Tensor input_offsets, "
    "Tensor output_offsets, SymInt num_output_rows, SymInt num_dense_input_rows) -> Tensor");

// The gradient of `jagged_index_select`, and with 2-D lengths that of `permute_2D_sparse_data`.
Tensor add_by_lengths(const Call& call, Tensor grad, Tensor lengths, Tensor indices, int64_t rows) {
  grad = call.input("grad", grad, kNumberTypes);
  lengths = call.input("lengths", lengths, kIndexTypes);
  indices = call.input("indices", indices, kIndexTypes);
  call.expect(grad.dim() > 0 && lengths.dim() > 0, "grad and lengths to have at least 1 dimension");
  const int64_t segments = lengths.size(0), block = row_width(lengths);
  call.expect_segments("lengths", segments);
  const auto selected = selection(call, "indices", indices, segments, block > 0);

  const Tensor sums = call.output_rows(grad, rows);
  const BothEnds ends(call, segments, indices.numel(), block);
  kernels::select_lengths(call.stream(), selected, block, rows, ends.for_input(lengths),
                          ends.for_output({}));
  kernels::add_segments(call.stream(), selected, row_width(grad), ends.output(buffer(grad)),
                        ends.input(buffer(sums)));
  return sums;
}
FBGEMM_XPU_OPERATOR(
    add_by_lengths,
    "_jagged_index_add(Tensor grad, Tensor lengths, Tensor indices, SymInt rows) -> Tensor");

// What the keyed select hands to its gradient, as a tensor on the CPU.
struct SavedSizes {
  int64_t selected_values, values, batch_size, keys;
};

// The selected values, lengths and weights, and then the ends of the selected lists.
Tensors keyed_select_and_ends(const Call& call, Tensor values, Tensor lengths, Tensor offsets,
                              Tensor indices, int64_t batch_size, Optional weights,
                              std::optional<int64_t> size) {
  values = call.input_1d("values", values, kNumberTypes);
  lengths = call.input_1d("lengths", lengths, kIndexTypes);
  offsets = call.input_sized("offsets", offsets, kIndexTypes, lengths.numel() + 1,
                             "one more than lengths");
  indices = call.input_1d("indices", indices, kIndexTypes);
  weights = weights_input(call, weights, values.numel());
  const int64_t keys = call.whole_multiple("lengths", lengths.numel(), "batch_size", batch_size);
  const auto selected = selection(call, "indices", indices, batch_size, keys);

  const Tensor new_lengths = call.output(lengths, {keys * indices.numel()}),
               ends = call.output(offsets, new_lengths.sizes());
  kernels::select_lengths(call.stream(), selected, 1, values.numel(), {buffer(lengths)},
                          {buffer(new_lengths), buffer(ends)});
  const int64_t rows = call.given_or_last("selected_lengths_sum", size, ends);
  const auto move = [&](const Tensor& from) {
    const Tensor to = call.output_rows(from, rows);
    kernels::select_segments(call.stream(), selected, row_width(from),
                             {buffer(from), buffer(offsets).part(1, lengths.numel())},
                             {buffer(to), buffer(ends)});
    return to;
  };
  if (weights) return {move(values), new_lengths, move(*weights), ends};
  return {move(values), new_lengths, ends};
}

Tensors keyed_select(const Call& call, Tensor values, Tensor lengths, Tensor offsets,
                     Tensor indices, int64_t batch_size, Optional weights,
                     std::optional<int64_t> size) {
  Tensors results =
      keyed_select_and_ends(call, values, lengths, offsets, indices, batch_size, weights, size);
  results.pop_back();
  return results;
}
FBGEMM_XPU_OPERATOR(
    keyed_select,
    "keyed_jagged_index_select_dim1(Tensor values, Tensor lengths, Tensor offsets, Tensor indices, "
    "SymInt batch_size, Tensor? weights=None, SymInt? selected_lengths_sum=None) -> Tensor[]");

Tensors keyed_select_forward(const Call& call, Tensor values, Tensor lengths, Tensor offsets,
                             Tensor indices, int64_t batch_size, Optional weights,
                             std::optional<int64_t> size) {
  Tensors results =
      keyed_select_and_ends(call, values, lengths, offsets, indices, batch_size, weights, size);
  const Tensor saved =
      torch::stable::empty({4}, ScalarType::Long, std::nullopt,
                           torch::stable::Device(torch::headeronly::DeviceType::CPU));
  *static_cast<SavedSizes*>(saved.mutable_data_ptr()) = {
      results[0].numel(), values.numel(), batch_size,
      lengths.numel() / std::max<int64_t>(batch_size, 1)};
  results.push_back(saved);
  return results;
}
FBGEMM_XPU_OPERATOR(
    keyed_select_forward,
    "keyed_jagged_index_select_dim1_forward(Tensor values, Tensor lengths, Tensor offsets, "
    "Tensor indices, SymInt batch_size, Tensor? weights, SymInt? selected_lengths_sum) -> "
    "Tensor[]");

// The gradient, with its sizes where tracing can see them.
Tensor keyed_add(const Call& call, Tensor grad, Tensor indices, Tensor selected_ends,
                 Tensor offsets, int64_t batch_size, int64_t size) {
  grad = call.input("grad", grad, kNumberTypes);
  call.expect(grad.dim() > 0, "grad to have at least 1 dimension, got 0");
  indices = call.input_1d("indices", indices, kIndexTypes);
  offsets = call.offsets("output_offsets", offsets);
  const int64_t lists = offsets.numel() - 1,
                keys = call.whole_multiple("output_offsets", lists, "the batch size", batch_size);
  call.expect_segments("output_offsets", lists);
  selected_ends = call.input_sized("grad_offsets", selected_ends, kIndexTypes,
                                   keys * indices.numel(), "one for each key and each of indices");

  const Tensor sums = call.output_rows(grad, size);
  kernels::add_segments(call.stream(), selection(call, "indices", indices, batch_size, keys),
                        row_width(grad), {buffer(grad), buffer(selected_ends)},
                        {buffer(sums), buffer(offsets).part(1, lists)});
  return sums;
}
FBGEMM_XPU_OPERATOR(keyed_add,
                    "_keyed_jagged_index_add(Tensor grad, Tensor indices, Tensor grad_offsets, "
                    "Tensor output_offsets, SymInt batch_size, SymInt size) -> Tensor");

Tensor keyed_select_backward(const Call& call, Tensor grad, Tensor indices, Tensor selected_ends,
                             Tensor offsets, Tensor saved) {
  call.expect(saved.is_cpu() && saved.scalar_type() == ScalarType::Long && saved.numel() == 4 &&
                  saved.is_contiguous(),
              "saved_tensor to be the forward operator's last result: 4 int64 values on the CPU");
  const auto& sizes = *static_cast<const SavedSizes*>(saved.const_data_ptr());
  return keyed_add(call, grad, indices, selected_ends, offsets, sizes.batch_size, sizes.values);
}
FBGEMM_XPU_OPERATOR(
    keyed_select_backward,
    "keyed_jagged_index_select_dim1_backward(Tensor grad, Tensor indices, Tensor grad_offsets, "
    "Tensor output_offsets, Tensor saved_tensor) -> Tensor");

}  // namespace
}  // namespace fbgemm_xpu
