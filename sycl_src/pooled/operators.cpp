// Checks and result shapes of the family that rearranges the features of pooled embeddings.
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "pooled/kernels.hpp"
#include "runtime/operator.hpp"

namespace fbgemm_xpu {
namespace {

kernels::Pooled pooled(const Tensor& tensor) { return {buffer(tensor), uint32_t(tensor.size(1))}; }

Tensor pooled_input(const Call& call, const Tensor& tensor, Dtypes dtypes) {
  Tensor checked = call.input("pooled_embs", tensor, dtypes, 2);
  call.size_of("pooled_embs", tensor.sizes());
  return checked;
}

// `inv_permute_list` serves only the gradient.
template <bool kMayRepeat>
Tensor permute_features(const Call& call, Tensor input, Tensor input_offsets, Tensor permute,
                        Tensor output_offsets, Tensor /*inv_permute_list*/) {
  if (input.numel() == 0 && input.dim() != 2) return call.output(input, input.sizes());
  input = pooled_input(call, input, kArithmeticTypes);
  input_offsets = call.offsets("offset_dim_list", input_offsets);
  permute = call.input_1d("permute_list", permute, kIndexTypes);
  const char* why = "one more than permute_list";
  output_offsets = call.offsets("inv_offset_dim_list", output_offsets);
  call.expect_elements("inv_offset_dim_list", output_offsets, permute.numel() + 1, why);
  if (!kMayRepeat) call.expect_elements("offset_dim_list", input_offsets, permute.numel() + 1, why);

  const int64_t rows = input.size(0);
  const Tensor output =
      call.output(input, {rows, kMayRepeat ? call.last_of(output_offsets) : input.size(1)});
  call.expect(permute.numel() > 0 || output.numel() == 0,
              "permute_list to have a feature, got none");
  kernels::permute_features(call.stream(),
                            {buffer(permute), buffer(input_offsets), buffer(output_offsets)}, rows,
                            pooled(input), pooled(output));
  return output;
}
#define PERMUTE_SCHEMA(name)                                                \
  name "(Tensor pooled_embs, Tensor offset_dim_list, Tensor permute_list, " \
       "Tensor inv_offset_dim_list, Tensor inv_permute_list) -> Tensor"
FBGEMM_XPU_OPERATOR(permute_features<false>, PERMUTE_SCHEMA("permute_pooled_embs"));
FBGEMM_XPU_OPERATOR(permute_features<false>, PERMUTE_SCHEMA("permute_pooled_embs_split"));
FBGEMM_XPU_OPERATOR(permute_features<true>, PERMUTE_SCHEMA("permute_duplicate_pooled_embs"));
FBGEMM_XPU_OPERATOR(permute_features<true>,
                    PERMUTE_SCHEMA("permute_duplicate_pooled_embs_auto_grad"));

// The two tensors of widths repeat what the host knows, so only their sizes are read.
Tensors regroup(const Call& call, Tensors inputs, Tensor moves, Tensor input_widths,
                Tensor output_widths, Sizes widths, bool reverse) {
  call.expect(!inputs.empty(), "pooled_embs to have at least 1 tensor, got 0");
  std::vector<kernels::Pooled> from, to;
  for (Tensor& input : inputs) {
    input = from.empty() ? pooled_input(call, input, kGradientTypes)
                         : pooled_input(call, input, {inputs[0].scalar_type()});
    call.expect_shape("pooled_embs", input, {inputs[0].size(0), input.size(1)});
    from.push_back(pooled(input));
  }
  moves = call.input("permutes", moves, {ScalarType::Int}, 2);
  call.expect_shape("permutes", moves, {moves.size(0), kernels::kMoveSize});
  call.input_sized("in_shapes", input_widths, kIndexTypes, inputs.size(), "like pooled_embs");
  call.input_sized("out_shapes", output_widths, kIndexTypes, widths.size(), "like out_lengths");

  Tensors outputs;
  const int64_t rows = inputs[0].size(0);
  int64_t size = 0;
  for (const int64_t width : widths) {
    call.expect_size("all results together", size += call.size_of("out_lengths", {rows, width}));
    to.push_back(pooled(outputs.emplace_back(call.output(inputs[0], {rows, width}))));
  }
  kernels::regroup(call.stream(), buffer(moves), reverse, rows, from, to);
  return outputs;
}
FBGEMM_XPU_OPERATOR(
    regroup,
    "permute_multi_embedding_function(Tensor[] pooled_embs, Tensor permutes, "
    "Tensor in_shapes, Tensor out_shapes, SymInt[] out_lengths, bool reverse=False) "
    "-> Tensor[]");

using Names = std::vector<std::vector<Text>>;
using Words = std::vector<int32_t>;

std::tuple<Tensor, Tensor, Tensor, Sizes> regroup_arguments(const Call& call, Tensor /*on_device*/,
                                                            Names keys, std::vector<Sizes> lengths,
                                                            Names groups) {
  struct Feature {
    int32_t tensor, column, length;
    int32_t last_move = -1;
  };
  const auto place = [&](Words& widths, int64_t length) {
    call.expect_size("lengths", length);
    call.expect_size("a row", widths.back() + length);
    return std::exchange(widths.back(), widths.back() + length);
  };

  call.expect(lengths.size() == keys.size(), "lengths to have ", keys.size(),
              " lists, like keys, got ", lengths.size());
  std::unordered_map<std::string_view, Feature> features;
  Words moves, input_widths, output_widths;
  for (size_t tensor = 0; tensor < keys.size(); ++tensor) {
    call.expect(lengths[tensor].size() == keys[tensor].size(), "lengths[", tensor, "] to have ",
                keys[tensor].size(), " entries, like its keys, got ", lengths[tensor].size());
    input_widths.push_back(0);
    for (size_t i = 0; i < keys[tensor].size(); ++i)
      features.emplace(keys[tensor][i],
                       Feature{int32_t(tensor), place(input_widths, lengths[tensor][i]),
                               int32_t(lengths[tensor][i])});
  }

  // FBGEMM's kernels chain a feature's moves: the first has the number of the second, and each
  // later one minus that of the next, or minus the number of moves.
  int32_t count = 0, move = 0;
  for (const auto& group : groups) count += group.size();
  for (const auto& group : groups) {
    const int32_t tensor = output_widths.size();
    output_widths.push_back(0);
    for (const std::string& key : group) {
      const auto found = features.find(key);
      call.expect(found != features.end(), "groups to name only the given keys, got '", key, "'");
      Feature& feature = found->second;
      const int32_t earlier = std::exchange(feature.last_move, move);
      if (earlier >= 0) {
        int32_t& next = moves[earlier * kernels::kMoveSize + kernels::kNext];
        next = next < 0 ? -move : move;
      }
      moves.insert(moves.end(),
                   {feature.tensor, tensor, feature.column, place(output_widths, feature.length),
                    feature.length, earlier < 0 ? 0 : -count});
      ++move;
    }
  }

  const Tensor permutes = call.output(ScalarType::Int, {count, kernels::kMoveSize}),
               in_shapes = call.output(ScalarType::Int, {std::ssize(keys)}),
               out_shapes = call.output(ScalarType::Int, {std::ssize(groups)});
  for (const Words* widths : {&input_widths, &output_widths})
    moves.insert(moves.end(), widths->begin(), widths->end());
  kernels::upload(call.stream(), moves, buffer(permutes), buffer(in_shapes), buffer(out_shapes));
  return {permutes, in_shapes, out_shapes, Sizes(output_widths.begin(), output_widths.end())};
}
FBGEMM_XPU_OPERATOR(
    regroup_arguments,
    "kt_regroup_arguments(Tensor embs, str[][] keys, int[][] lengths, str[][] groups) "
    "-> (Tensor, Tensor, Tensor, int[])");

}  // namespace
}  // namespace fbgemm_xpu
