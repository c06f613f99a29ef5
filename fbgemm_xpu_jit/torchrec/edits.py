"""Makes TorchRec treat `xpu` as it treats `cuda`."""

import functools
import importlib

from ..errors import SetupError
from .patching import Edit, MisfitError, edited_functions

_RELEASES = "1.8.", "1.9."
_FIX = "Run `pip install --no-deps torchrec==1.9.2`, or another 1.8 or 1.9."

# Where a device's type is compared with "cuda", or with a list that holds it.
_ACCEPT: Edit = (
    r"""== "cuda"|((?:\bin|=) [\[{(](?:\s*"\w+",)*\s*"cuda")(?=[,\]})])""",
    lambda found: f'{found[1]}, "xpu"' if found[1] else 'in ("cuda", "xpu")',
)
# Sharded inference otherwise assumes CUDA.
_KEEP_DEVICE = r"get_propogate_device\(\)", r'(\g<0> or getattr(device, "type", "") == "xpu")'
# An index alone names a device of the accelerator, whichever that is.
_ANY_ACCELERATOR = r"torch.cuda.current_device\(\)", "torch.accelerator.current_device_index()"
# A job whose process group has no backend for xpu is still planned for the CPU.
_HAS_BACKEND = (
    'torch.distributed.is_initialized() and "xpu" in torch.distributed.get_backend_config()'
)

_EDITS: dict[str, list[Edit]] = {
    "torchrec.sparse.jagged_tensor": [_ACCEPT],
    "torchrec.modules.fused_embedding_modules": [_ACCEPT],
    "torchrec.modules.utils": [_ACCEPT],
    "torchrec.distributed.batched_embedding_kernel": [
        _ACCEPT,
        (r"torch.mtia.is_available\(\)", r'\g<0> or device.type == "xpu"'),
    ],
    "torchrec.distributed.comm_ops": [_ACCEPT],
    "torchrec.distributed.dist_data": [_ACCEPT],
    "torchrec.distributed.embedding": [_ACCEPT],
    "torchrec.distributed.embedding_lookup": [_KEEP_DEVICE],
    # Only for row-wise sharding: its other comparisons offer managed memory and SSDs.
    "torchrec.distributed.embedding_types": [(r'"cuda"(?=.*:\s+types \+=)', '"cuda", "xpu"')],
    "torchrec.distributed.embeddingbag": [_ACCEPT],
    "torchrec.distributed.planner.constants": [
        (r"\(compute_device(?=, compute_kernel\))", r'\g<0>.replace("xpu", "cuda")')
    ],
    "torchrec.distributed.planner.enumerators": [_ACCEPT],
    "torchrec.distributed.planner.shard_estimators": [_ACCEPT],
    "torchrec.distributed.planner.stats": [_ACCEPT],
    "torchrec.distributed.planner.storage_reservations": [_ACCEPT],
    "torchrec.distributed.planner.types": [_ACCEPT],
    "torchrec.distributed.planner.utils": [_ACCEPT],
    "torchrec.distributed.quant_embedding": [_ACCEPT, _KEEP_DEVICE],
    "torchrec.distributed.quant_embedding_kernel": [_ACCEPT],
    "torchrec.distributed.quant_embeddingbag": [_ACCEPT, _KEEP_DEVICE],
    "torchrec.distributed.sharding_plan": [_ACCEPT],
    "torchrec.distributed.train_pipeline.pipeline_stage": [_ACCEPT],
    "torchrec.distributed.train_pipeline.postproc": [_ACCEPT],
    "torchrec.distributed.train_pipeline.train_pipelines": [_ACCEPT],
    "torchrec.distributed.train_pipeline.utils": [_ACCEPT],
    "torchrec.distributed.types": [
        _ACCEPT,
        ('"cuda": ParameterStorage.HBM,', r'\g<0> "xpu": ParameterStorage.HBM,'),
    ],
    "torchrec.distributed.utils": [
        ('device_type = "cpu"', f'device_type = "xpu" if {_HAS_BACKEND} else "cpu"')
    ],
    # The device of FBGEMM's dense tables, and of a table that has no shard on this rank.
    "fbgemm_gpu.split_table_batched_embeddings_ops_training": [_ANY_ACCELERATOR],
    "torch.distributed._shard.sharded_tensor._ops.tensor_ops": [_ANY_ACCELERATOR],
}


@functools.cache
def enable_torchrec() -> None:
    """Let TorchRec 1.8 or 1.9 plan, shard, pipeline and quantize models on `xpu`.

    Call it before building a model. Later calls do nothing. If it raises, nothing has changed.
    """
    try:
        version = importlib.import_module("torchrec.version").__version__
    except ImportError as error:
        raise SetupError(f"TorchRec cannot be imported: {error}", fix=_FIX) from error
    try:
        if not version.startswith(_RELEASES):
            raise MisfitError("it is neither 1.8 nor 1.9")
        changes = [
            change
            for name, edits in _EDITS.items()
            for change in edited_functions(importlib.import_module(name), edits)
        ]
    except MisfitError as error:
        raise SetupError(f"TorchRec {version} cannot be adapted: {error}.", fix=_FIX) from None
    for function, code in changes:
        function.__code__ = code
