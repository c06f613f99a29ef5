"""What is timed. `baseline` has the headline cases, `others` a small and a large case of each
other kernel, and `varied` further sizes, skews and dtypes. `random` is drawn from the seed.
`model` needs TorchRec."""

from . import embeddings, index_select, jagged, model, permute, pooled, quantize, sparse
from .case import Case
from .draw import Draw

SUITES = "baseline", "others", "varied", "random", "model"
_MODULES = permute, sparse, index_select, jagged, pooled, quantize, embeddings


def cases_of(suite: str, draw: Draw) -> list[Case]:
    if suite == "model":
        return model.CASES
    return [
        case
        for module in _MODULES
        for case in (module.drawn(draw) if suite == "random" else module.SUITES[suite])
    ]
