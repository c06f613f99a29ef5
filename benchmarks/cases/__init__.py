"""What is timed. `baseline` has the headline cases, `others` a small and a large case of each
other kernel, and `varied` further sizes, skews and dtypes."""

from . import index_select, permute, sparse
from .case import Case

SUITES: dict[str, list[Case]] = {
    name: [case for module in (permute, sparse, index_select) for case in module.SUITES[name]]
    for name in ("baseline", "others", "varied")
}
