from torch import Tensor


def scale(values: Tensor, factor: float) -> Tensor:
    return values.new_empty(values.shape)
