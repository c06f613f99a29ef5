"""The fused optimizers in plain torch."""

import itertools
from dataclasses import dataclass

from fbgemm_gpu.split_embedding_configs import EmbOptimType
from fbgemm_gpu.split_table_batched_embeddings_ops_training import WeightDecayMode


def norm(rows):
    return rows.norm(dim=1, keepdim=True)


def mean_square(rows):
    return rows.square().mean(dim=1, keepdim=True)


@dataclass
class Optimizer:
    """The names are those of the module's options."""

    optimizer: EmbOptimType = EmbOptimType.EXACT_SGD
    learning_rate: float = 0.125
    eps: float = 0.01
    beta1: float = 0.75
    beta2: float = 0.875
    eta: float = 0.25
    momentum: float = 0.5
    weight_decay: float = 0.0625
    weight_decay_mode: WeightDecayMode = WeightDecayMode.NONE
    max_norm: float = 0.0
    gradient_clipping: bool = False
    max_gradient: float = 0.5

    def step(self, weight, grad, first, second, steps):
        """For the rows that were used. Gives the new weights and the two new states."""
        kind, rate, decay = self.optimizer.name, self.learning_rate, self.weight_decay
        if kind == "EXACT_SGD":
            return weight - rate * grad, first, second
        if kind == "EXACT_ADAGRAD":
            first = first + grad.square()
            return weight - rate * grad / (first.sqrt() + self.eps), first, second
        if kind == "EXACT_ROWWISE_ADAGRAD":
            return *self.rowwise_adagrad(weight, grad, first), second
        if kind == "LARS_SGD":
            ratio = norm(weight) / (norm(grad) + decay * norm(weight))
            first = self.momentum * first + rate * self.eta * ratio * (grad + decay * weight)
            return weight - first, first, second
        first = first.lerp(grad, 1 - self.beta1)
        second = second.lerp(mean_square(grad) if "PARTIAL" in kind else grad**2, 1 - self.beta2)
        spread = (second / (1 - self.beta2**steps)).sqrt() + self.eps
        direction = first / (1 - self.beta1**steps) / spread + decay * weight
        ratio = norm(weight) / norm(direction) if "LAMB" in kind else 1
        return weight - rate * ratio * direction, first, second

    def rowwise_adagrad(self, weight, grad, squares):
        mode = self.weight_decay_mode.name
        grad = grad + self.weight_decay * weight * (mode == "L2")
        squares = squares + mean_square(grad)
        weight = weight * (1 - self.learning_rate * self.weight_decay * ("DECOUPLE" in mode))
        weight = weight - self.learning_rate * grad / (squares.sqrt() + self.eps)
        return weight.renorm(2, 0, self.max_norm) if self.max_norm else weight, squares


def stored(module):
    """For each table, views of its weights and of the optimizer's state, as matrices."""
    weights = module.split_embedding_weights()
    stateful = getattr(module, "optimizer", EmbOptimType.NONE) != EmbOptimType.NONE
    states = module.split_optimizer_states() if stateful else []
    tables = itertools.zip_longest(weights, states, fillvalue=[])
    return [[each.detach().view(len(each), -1) for each in (a, *b)] for a, b in tables]
