// Spells a function's types as torch spells a schema's. Calls pass untyped words, so a schema that
// differs from its function would crash; the two are compared before registration.
#pragma once
#include <torch/csrc/stable/tensor.h>

#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "runtime/text.hpp"

namespace fbgemm_xpu::signature {

template <class T, template <class...> class Template>
constexpr bool kIsA = false;
template <template <class...> class Template, class... Parameters>
constexpr bool kIsA<Template<Parameters...>, Template> = true;

template <class T>
std::string of() {
  using std::is_same_v;
  if constexpr (is_same_v<T, torch::stable::Tensor>)
    return "Tensor";
  else if constexpr (is_same_v<T, torch::stable::Device>)
    return "Device";
  else if constexpr (is_same_v<T, int64_t> || std::is_enum_v<T>)
    return "int";
  else if constexpr (is_same_v<T, double>)
    return "float";
  else if constexpr (is_same_v<T, bool>)
    return "bool";
  else if constexpr (is_same_v<T, Text>)
    return "str";
  else if constexpr (is_same_v<T, void>)
    return "";
  else if constexpr (kIsA<T, std::optional>)
    return "Optional[" + of<typename T::value_type>() + "]";
  else if constexpr (kIsA<T, std::vector>)
    return "List[" + of<typename T::value_type>() + "]";
  else if constexpr (kIsA<T, std::tuple>)
    return []<class... Parts>(std::tuple<Parts...>*) {
      std::string text;
      ((text += (text.empty() ? "" : ", ") + of<Parts>()), ...);
      return text;
    }(static_cast<T*>(nullptr));
  else
    static_assert(sizeof(T*) == 0,
                  "an operator takes a schema's int as int64_t, float as double and str as Text");
}

}  // namespace fbgemm_xpu::signature
