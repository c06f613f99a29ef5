// The optimizers' arithmetic, for one row and the sum of its gradients. Each has:
//   kElementStates, kRowStates                   how many numbers it keeps
//   std::array<float, N> measure(Element) const  optional: terms that are summed over the row
//   auto plan(Row&, sums) const                  changes the row's state, and says how to step
//   void apply(Element&, plan) const             changes the weight and its state
#pragma once
#include <array>

#include "embedding_update/kernels.hpp"
#include "runtime/sycl.hpp"

namespace fbgemm_xpu::optimizers {

using kernels::Settings;

struct Element {
  float grad, weight;
  float first, second;
};

struct Row {
  float share;  // one over the width
  float states[2];
  bool kept[2];  // whether the module has each
};

// The weight becomes `keep * weight - step * direction`.
struct Move {
  float keep, step;

  void operator()(Element& element, float direction) const {
    element.weight = keep * element.weight - step * direction;
  }
};

inline float square(float value) { return value * value; }

// The squared norm of `keep * weight - step * direction`, from sums over the row.
inline float squared_norm(Move move, float weights, float products, float directions) {
  return sycl::fmax(square(move.keep) * weights - 2 * move.keep * move.step * products +
                        square(move.step) * directions,
                    0.f);
}

// What global weight decay owes a row for the steps since it was last used.
inline float missed_decay(const Settings& settings, float last_step) {
  if (last_step == 0) return 1;
  const float missed = sycl::fmax(settings.iteration - last_step - 1, 0.f);
  return sycl::fmax(settings.least_decay,
                    sycl::pow(1 - settings.learning_rate * settings.weight_decay, missed));
}

struct Sgd : Settings {
  static constexpr uint32_t kElementStates = 0, kRowStates = 0;

  float plan(Row&, auto) const { return learning_rate; }
  void apply(Element& element, float step) const {
    element.weight = sycl::fma(element.grad, -step, element.weight);
  }
};

struct Adagrad : Settings {
  static constexpr uint32_t kElementStates = 1, kRowStates = 0;

  float plan(Row&, auto) const { return learning_rate; }
  void apply(Element& element, float step) const {
    element.first += square(element.grad);
    element.weight -= step * element.grad / (sycl::sqrt(element.first) + eps);
  }
};

// A row keeps its sum of squares. The full form also has `max_norm` and global weight decay, for
// which a row keeps its last step too.
template <bool kFull>
struct RowwiseAdagrad : Settings {
  static constexpr uint32_t kElementStates = 0, kRowStates = 1 + kFull;

  float direction(Element element) const {
    return decay_mode == kL2 ? element.grad + weight_decay * element.weight : element.grad;
  }

  auto measure(Element element) const {
    const float own = direction(element);
    if constexpr (kFull)
      return std::array{square(own), own * element.weight, square(element.weight)};
    else
      return std::array{square(own)};
  }

  Move plan(Row& row, auto sums) const {
    row.states[0] += sums[0] * row.share;
    const bool decoupled = decay_mode == kDecoupled || decay_mode == kGlobal;
    Move move{decoupled ? 1 - learning_rate * weight_decay : 1,
              learning_rate / (sycl::sqrt(row.states[0]) + eps)};
    if constexpr (kFull) {
      if (row.kept[1]) move.keep *= missed_decay(*this, row.states[1]);
      row.states[1] = iteration;
      const float norm = sycl::sqrt(squared_norm(move, sums[2], sums[1], sums[0]));
      if (max_norm > 0 && norm > max_norm)
        move = {move.keep * (max_norm / norm), move.step * (max_norm / norm)};
    }
    return move;
  }

  void apply(Element& element, Move move) const { move(element, direction(element)); }
};

struct Moments : Settings {
  float first_moment(Element element) const {
    return beta1 * element.first + (1 - beta1) * element.grad;
  }
  float second_moment(float former, float squared) const {
    return beta2 * former + (1 - beta2) * squared;
  }

  // Advances both moments, and gives Adam's direction.
  float advance(Element& element, std::array<float, 2> corrections) const {
    element.first = first_moment(element);
    element.second = second_moment(element.second, square(element.grad));
    return element.first * corrections[0] / (sycl::sqrt(element.second * corrections[1]) + eps) +
           weight_decay * element.weight;
  }

  // Advances a row's one second moment, and gives the factor of the first in that direction.
  float advance(Row& row, float squares) const {
    row.states[0] = second_moment(row.states[0], squares * row.share);
    return correction1 / (sycl::sqrt(row.states[0] * correction2) + eps);
  }
};

// A row may keep its own count of steps, for the bias correction.
struct Adam : Moments {
  static constexpr uint32_t kElementStates = 2, kRowStates = 1;

  std::array<float, 2> plan(Row& row, auto) const {
    if (!row.kept[0]) return {correction1, correction2};
    const float steps = ++row.states[0];
    return {1 / (1 - sycl::pow(beta1, steps)), 1 / (1 - sycl::pow(beta2, steps))};
  }

  void apply(Element& element, std::array<float, 2> corrections) const {
    const float direction = advance(element, corrections);
    element.weight -= learning_rate * direction;
  }
};

struct PartialRowwiseAdam : Moments {
  static constexpr uint32_t kElementStates = 1, kRowStates = 1;

  auto measure(Element element) const { return std::array{square(element.grad)}; }

  Move plan(Row& row, auto sums) const {
    return {1 - learning_rate * weight_decay, learning_rate * advance(row, sums[0])};
  }

  void apply(Element& element, Move move) const {
    move(element, element.first = first_moment(element));
  }
};

// A row that has no direction stays as it is, where FBGEMM would fill it with NaN.
inline float trust_ratio(float weight_norm, float direction_norm) {
  return direction_norm == 0 ? 0 : weight_norm / direction_norm;
}

struct Lamb : Moments {
  static constexpr uint32_t kElementStates = 2, kRowStates = 0;

  auto measure(Element element) const {
    return std::array{square(element.weight), square(advance(element, {correction1, correction2}))};
  }

  float plan(Row&, auto sums) const {
    return learning_rate * trust_ratio(sycl::sqrt(sums[0]), sycl::sqrt(sums[1]));
  }

  void apply(Element& element, float step) const {
    const float direction = advance(element, {correction1, correction2});
    element.weight -= step * direction;
  }
};

struct PartialRowwiseLamb : PartialRowwiseAdam {
  auto measure(Element element) const {
    const float first = first_moment(element);
    return std::array{square(element.grad), square(element.weight), element.weight * first,
                      square(first)};
  }

  Move plan(Row& row, auto sums) const {
    const float factor = advance(row, sums[0]);
    const float direction = squared_norm({weight_decay, -factor}, sums[1], sums[2], sums[3]);
    const float step = learning_rate * trust_ratio(sycl::sqrt(sums[1]), sycl::sqrt(direction));
    return {1 - step * weight_decay, step * factor};
  }
};

struct Lars : Settings {
  static constexpr uint32_t kElementStates = 1, kRowStates = 0;

  auto measure(Element element) const {
    return std::array{square(element.weight), square(element.grad)};
  }

  float plan(Row&, auto sums) const {
    const float weights = sycl::sqrt(sums[0]);
    return learning_rate * eta * trust_ratio(weights, sycl::sqrt(sums[1]) + weight_decay * weights);
  }

  void apply(Element& element, float step) const {
    element.first =
        momentum * element.first + step * (element.grad + weight_decay * element.weight);
    element.weight -= element.first;
  }
};

}  // namespace fbgemm_xpu::optimizers
