// A schema's `str`. The stable ABI's own conversion to std::string leaks a copy at every call.
#pragma once
#include <torch/csrc/stable/stableivalue_conversions.h>

#include <string>

namespace fbgemm_xpu {

struct Text : std::string {};

}  // namespace fbgemm_xpu

template <>
struct torch::stable::detail::FromImpl<fbgemm_xpu::Text> : FromImpl<std::string> {};

template <>
struct torch::stable::detail::ToImpl<fbgemm_xpu::Text> {
  static fbgemm_xpu::Text call(StableIValue value, uint64_t, bool) {
    const auto handle = to<StringHandle>(value);
    const char* characters;
    size_t length;
    TORCH_ERROR_CODE_CHECK(torch_string_c_str(handle, &characters));
    TORCH_ERROR_CODE_CHECK(torch_string_length(handle, &length));
    fbgemm_xpu::Text text{{characters, length}};
    TORCH_ERROR_CODE_CHECK(torch_delete_string(handle));
    return text;
  }
};
