// A softmax down each column of each list, and its gradient. Both read a strip twice: for its sums,
// and then, from the cache if it fits, for the results.
#pragma once
#include <functional>
#include <limits>

#include "jagged_reduce/strips.hpp"

namespace fbgemm_xpu {

template <class T, class Unit>
struct Softmax {
  static constexpr uint32_t kReads = 1, kCount = sizeof(Unit) / sizeof(T);

  const Unit* values;
  Unit* results;

  // GPUs have an instruction for base 2.
  static float exp(float value) { return sycl::exp2(value * 1.44269504f); }

  void operator()(const Strip<T, Unit>& strip) const {
    using Limits = std::numeric_limits<float>;
    // Sums are relative to the largest value so far. That is finite, so masked values give no NaN.
    auto largest = tabulate<kCount>([](uint32_t) { return Limits::lowest(); });
    Widened<T, Unit> sums{};
    const auto load = [&](uint32_t row) { return values[strip.at(row)]; };
    strip.fold(load, narrow<T, Unit>([](uint32_t) { return -Limits::infinity(); }), [&](Unit unit) {
      const auto next = widen<T>(unit);
#pragma unroll
      for (uint32_t i = 0; i < kCount; ++i) {
        const float rise = next[i] - largest[i], ratio = exp(-sycl::fabs(rise));
        sums[i] = rise > 0 ? sums[i] * ratio + 1 : sums[i] + ratio;
        largest[i] = sycl::fmax(largest[i], next[i]);
      }
    });

    const auto own = largest;
    largest = strip.combine(largest, [](float one, float other) { return sycl::fmax(one, other); });
    sums = tabulate<kCount>([&](uint32_t i) { return sums[i] * exp(own[i] - largest[i]); });
    sums = strip.combine(sums, std::plus());
    const auto scales = tabulate<kCount>([&](uint32_t i) { return 1 / sums[i]; });
    strip.fill(results, load, [&](Unit unit) {
      const auto next = widen<T>(unit);
      return narrow<T, Unit>([&](uint32_t i) { return exp(next[i] - largest[i]) * scales[i]; });
    });
  }
};

template <class T, class Unit>
struct SoftmaxBackward {
  static constexpr uint32_t kReads = 2;

  struct Pair {
    Unit grad, output;
  };

  const Unit *grads, *outputs;
  Unit* results;

  void operator()(const Strip<T, Unit>& strip) const {
    UnitSum<T, Unit> dot;
    const auto load = [&](uint32_t row) {
      return Pair{grads[strip.at(row)], outputs[strip.at(row)]};
    };
    strip.fold(load, Pair{}, [&](Pair pair) {
      const auto grad = widen<T>(pair.grad), output = widen<T>(pair.output);
      dot.add(tabulate<grad.size()>([&](uint32_t i) { return grad[i] * output[i]; }));
    });
    dot.sums = strip.combine(dot.sums, std::plus());
    strip.fill(results, load, [&](Pair pair) {
      const auto grad = widen<T>(pair.grad), output = widen<T>(pair.output);
      return narrow<T, Unit>([&](uint32_t i) { return (grad[i] - dot.sums[i]) * output[i]; });
    });
  }
};

}  // namespace fbgemm_xpu
