// Declares operators, and gives their family's library its entry points.
#pragma once
#include <torch/csrc/stable/library.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/call.hpp"
#include "runtime/runtime.hpp"

// `function` takes a `const Call&`, then the schema's arguments by value.
#define FBGEMM_XPU_OPERATOR(function, schema)                 \
  static const bool C10_CONCATENATE(declared_at_, __LINE__) = \
      ::fbgemm_xpu::family::Entry<&function, __LINE__>::declare(schema)

namespace fbgemm_xpu::family {

using torch::stable::detail::StableLibrary;

struct Operator {
  const char* schema;
  std::string name;
  void (*boxed)(StableIValue*, uint64_t, uint64_t);
  int flag_number;
};

// Visibility is hidden, so each library has its own.
inline std::vector<Operator> operators;
inline Runtime* runtime;
inline StableLibrary* library;

// The device of the first tensor that is not on the CPU: the one that dispatched the call here.
template <class... Arguments>
torch::stable::Device device_of(const Arguments&... arguments) {
  std::optional<torch::stable::Device> device;
  const auto consider = [&]<class T>(const T& argument) {
    if constexpr (std::is_same_v<T, Tensor>)
      if (!device && !argument.is_cpu()) device = argument.device();
  };
  (consider(arguments), ...);
  return device.value();
}

// `line` keeps apart the names that share one function.
template <auto function, int line>
struct Entry;

template <class Result, class... Arguments, Result (*function)(const Call&, Arguments...), int line>
struct Entry<function, line> {
  static inline size_t index;

  static Result run(Arguments... arguments) {
    const Operator& self = operators[index];
    const auto device = device_of(arguments...);
    const Call call(self.name, device, runtime->begin_call(device.index(), self.flag_number));
    return function(call, std::move(arguments)...);
  }

  static bool declare(const char* schema) {
    index = operators.size();
    const std::string name(schema, std::string_view(schema).find('('));
    operators.push_back({schema, name, TORCH_BOX(&run), 0});
    return true;
  }
};

// Null past the last operator.
FBGEMM_XPU_EXPORT inline const char* operator_schema(int index) {
  return size_t(index) < operators.size() ? operators[index].schema : nullptr;
}

FBGEMM_XPU_EXPORT inline void unregister_operators() { delete std::exchange(library, nullptr); }

FBGEMM_XPU_EXPORT inline void register_operators(Runtime* shared, const char* dispatch_key) {
  unregister_operators();
  runtime = shared;
  library =
      new StableLibrary(StableLibrary::Kind::IMPL, "fbgemm", dispatch_key, __FILE__, __LINE__);
  for (Operator& entry : operators) {
    entry.flag_number = runtime->flag_number(entry.name);
    library->impl(entry.name.c_str(), entry.boxed);
  }
}

}  // namespace fbgemm_xpu::family
