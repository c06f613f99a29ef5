// Declares operators, and gives their family's library its entry points.
#pragma once
#include <torch/csrc/stable/library.h>

#include <atomic>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/call.hpp"
#include "runtime/runtime.hpp"
#include "runtime/signature.hpp"

// `function` takes a `const Call&`, then the schema's arguments by value.
#define FBGEMM_XPU_OPERATOR(function, schema)                 \
  static const bool C10_CONCATENATE(declared_, __COUNTER__) = \
      ::fbgemm_xpu::family::Entry<&function, __COUNTER__>::declare(schema)

namespace fbgemm_xpu::family {

using torch::stable::detail::StableLibrary;
using Boxed = void (*)(StableIValue*, uint64_t, uint64_t);

// The dispatcher keeps the `forward` of the first build. A reload only changes `newest`, so other
// threads may go on calling, and torch sees no override.
struct Operator {
  const char* schema;
  std::string name, signature;
  Boxed own, forward;
  std::atomic<Boxed> newest = nullptr;
  int flag_number = 0;
  StableLibrary* registration = nullptr;
};

// Visibility is hidden, so each library has its own. Leaked: threads may outlive destructors.
inline auto& operators = *new std::deque<Operator>;
inline Runtime* runtime;

// Finds the first tensor that is not on the CPU: the one that dispatched the call here.
template <class T>
void find_device(const T& argument, std::optional<torch::stable::Device>& device) {
  if constexpr (std::is_same_v<T, Tensor>) {
    if (!device && !argument.is_cpu()) device = argument.device();
  } else if constexpr (signature::kIsA<T, std::optional>) {
    if (argument) find_device(*argument, device);
  } else if constexpr (signature::kIsA<T, std::vector>) {
    for (const auto& element : argument) find_device(element, device);
  }
}

// `number` keeps apart the names that share one function.
template <auto function, int number>
struct Entry {
  static_assert(number < 0, "an operator's function takes `const Call&` first");
};

template <class Result, class... Arguments, Result (*function)(const Call&, Arguments...),
          int number>
struct Entry<function, number> {
  static inline Operator* self;

  static Result run(Arguments... arguments) {
    std::optional<torch::stable::Device> device;
    (find_device<std::decay_t<Arguments>>(arguments, device), ...);
    const Stream stream = runtime->begin_call(device.value().index(), self->flag_number);
    return function(Call(self->name, *device, stream, *runtime), std::move(arguments)...);
  }

  static void forward(StableIValue* stack, uint64_t arguments, uint64_t results) {
    self->newest.load()(stack, arguments, results);
  }

  static bool declare(const char* schema) {
    self = &operators.emplace_back();
    self->schema = schema;
    self->name = std::string_view(schema).substr(0, std::string_view(schema).find('('));
    self->signature = "(" + signature::of<std::tuple<std::decay_t<Arguments>...>>() + ") -> (" +
                      signature::of<Result>() + ")";
    self->own = TORCH_BOX(&run);
    self->forward = &forward;
    return true;
  }
};

FBGEMM_XPU_EXPORT inline int operator_count() { return operators.size(); }
FBGEMM_XPU_EXPORT inline const char* operator_schema(int index) { return operators[index].schema; }
FBGEMM_XPU_EXPORT inline Boxed operator_kernel(int index) { return operators[index].own; }
FBGEMM_XPU_EXPORT inline const char* operator_signature(int index) {
  return operators[index].signature.c_str();
}

FBGEMM_XPU_EXPORT inline void attach_runtime(Runtime* shared) {
  for (Operator& entry : operators) entry.flag_number = shared->flag_number(entry.name);
  runtime = shared;
}

FBGEMM_XPU_EXPORT inline void redirect_operator(int index, Boxed kernel) {
  operators[index].newest = kernel;
}

FBGEMM_XPU_EXPORT inline void register_operator(int index, const char* name, const char* key) {
  Operator& entry = operators[index];
  entry.registration =
      new StableLibrary(StableLibrary::Kind::IMPL, "fbgemm", key, __FILE__, __LINE__);
  entry.registration->impl(name, entry.forward);
}

FBGEMM_XPU_EXPORT inline void unregister_operator(int index) {
  delete std::exchange(operators[index].registration, nullptr);
}

}  // namespace fbgemm_xpu::family
