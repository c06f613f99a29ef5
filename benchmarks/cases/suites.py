"""What is timed. `baseline` has the headline cases, `others` a small and a large case of each
other kernel, and `varied` further sizes, skews and dtypes. `model` needs TorchRec."""

from . import embeddings, index_select, jagged, model, permute, pooled, quantize, sparse
from .case import Case

_MODULES = permute, sparse, index_select, jagged, pooled, quantize, embeddings
SUITES: dict[str, list[Case]] = {
    name: [case for module in _MODULES for case in module.SUITES[name]]
    for name in ("baseline", "others", "varied")
} | {"model": model.CASES}
