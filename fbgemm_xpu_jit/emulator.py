"""Two `xpu` devices on the SYCL CPU device, for a CPU or CUDA build of torch."""

import contextlib
import ctypes
import functools
import importlib.metadata
import os
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.xpu._utils import _get_device_index

from .building import libraries
from .building.cache import obtain, open_library
from .building.folders import logged_search
from .building.target import Target
from .building.toolchain import Compiler, find_compiler
from .errors import SetupError

_DEVICES = 2
_library: ctypes.CDLL


@functools.cache
def start() -> Target:
    """Turn the emulator on, once, and return what libraries must be built for."""
    global _library
    if torch.version.xpu:
        raise SetupError(
            f"The emulator cannot run on torch {torch.__version__}, which has its own XPU support.",
            fix="Use the GPU, or emulate in an environment with a CPU build of torch.",
        )
    if torch.cuda.is_initialized():
        raise SetupError(
            "The emulator has to hide CUDA, but this process already uses it.",
            fix="Start the emulator first.",
        )
    with logged_search():
        compiler = find_compiler()
    _preload_tbb()
    os.environ["OCL_ICD_FILENAMES"] = os.environ["OCL_ICD_VENDORS"] = str(compiler.cpu_driver)
    # Replaces the options in the libraries: the CPU driver refuses the one for large GPU buffers.
    os.environ["SYCL_PROGRAM_COMPILE_OPTIONS"] = "-cl-fp32-correctly-rounded-divide-sqrt"
    for library in compiler.runtime_libraries():  # whatever needs them then finds them by soname
        open_library(library)
    target, _library = _built(compiler, open_library)
    _library.emulator_install()
    _supply_torch_xpu()
    _compile_without_triton()
    _gather_unevenly()
    return target


def build() -> Target:
    """What `start` would return, without turning anything on."""
    return _built(find_compiler(), Path)[0]


def _built[T](compiler: Compiler, use: Callable[[Path], T]) -> tuple[Target, T]:
    plain = Target(architectures=(), sanitizer=(), compiler=compiler)
    (built,) = obtain([libraries.emulator()], plain, lambda path: (path.read_bytes(), use(path)))
    return Target(compiler=compiler, emulator=built.value[0]), built.value[1]


@contextlib.contextmanager
def held(stream: torch.Stream) -> Iterator[None]:
    """Keep `stream` busy, for at most 20 s, to show what waits for it."""
    start()
    _library.emulator_hold.restype = ctypes.c_void_p
    gate = _library.emulator_hold(stream.device_index, stream.stream_id)
    try:
        yield
    finally:
        _library.emulator_release(ctypes.c_void_p(gate))


def _preload_tbb() -> None:
    """The CPU driver needs TBB, and conda's needs a newer libstdc++ than torch may have loaded."""
    try:
        files = importlib.metadata.files("tbb") or []
    except importlib.metadata.PackageNotFoundError:
        raise SetupError("The emulator needs tbb.", fix="Run `pip install tbb`.") from None
    ctypes.CDLL(next(str(file.locate()) for file in files if file.name == "libtbb.so.12"))


def _compile_without_triton() -> None:
    """Inductor needs Triton and a GPU for `xpu` graphs, so trace them and run them eagerly."""
    inductor: Any = torch._TorchCompileInductorWrapper
    generate_code = inductor.__call__

    def compile_graph(self: Any, graph: torch.fx.GraphModule, inputs: Any, **options: Any) -> Any:
        values = (node.meta.get("example_value") for node in graph.graph.nodes)
        if any(isinstance(value, torch.Tensor) and value.is_xpu for value in values):
            return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)
        return generate_code(self, graph, inputs, **options)

    inductor.__call__ = compile_graph


def _gather_unevenly() -> None:
    """Gloo stands in for xccl, which can also gather tensors of different sizes."""
    dist: Any = torch.distributed
    gather_evenly = dist.all_gather

    @functools.wraps(gather_evenly)
    def all_gather(
        tensor_list: list[torch.Tensor], tensor: Any, group: Any = None, async_op: bool = False
    ) -> Any:
        if not tensor.is_xpu or all(each.shape == tensor.shape for each in tensor_list):
            return gather_evenly(tensor_list, tensor, group, async_op)
        tensor_list[dist.get_rank(group)].copy_(tensor)
        for rank, part in enumerate(tensor_list):
            (work := dist.broadcast(part, group=group, async_op=True, group_src=rank)).wait()
        return work if async_op else None

    dist.all_gather = all_gather


class _Stream(torch.Stream):
    def __new__(cls, device: Any = None, priority: int = 0, **ids: int) -> "_Stream":
        if ids:
            return super().__new__(cls, **ids)
        index = _get_device_index(device, optional=True)
        return super().__new__(cls, torch.device("xpu", index))


def _supply_torch_xpu() -> None:
    """Answer the `torch._C._xpu_*` calls of `torch.xpu` from torch's generic accelerator API."""
    c = torch._C

    def exchange_device(index: int) -> int:
        return c._accelerator_exchangeDevice(index) if index >= 0 else -1

    def current_stream(index: int) -> tuple[int, int, int]:
        stream = c._accelerator_getStream(index)
        return stream.stream_id, index, stream.device_type

    properties = types.SimpleNamespace(
        name="emulated XPU",
        total_memory=8 << 30,
        has_fp16=True,
        has_fp64=True,
        has_bfloat16_conversions=True,
    )
    vars(c).update(
        _has_xpu=True,
        _has_cuda=False,
        _xpu_getDeviceCount=lambda: _DEVICES,
        _xpu_getArchFlags=lambda: None,
        _xpu_getDevice=c._accelerator_getDeviceIndex,
        _xpu_setDevice=c._accelerator_setDeviceIndex,
        _xpu_synchronize=c._accelerator_synchronizeDevice,
        _xpu_setStream=lambda **ids: c._accelerator_setStream(torch.Stream(**ids)),
        _xpu_getCurrentStream=current_stream,
        _xpu_getCurrentRawStream=lambda index: 0,
    )
    vars(torch.cuda).update(_is_compiled=lambda: False)
    vars(torch.xpu).update(
        Stream=_Stream,
        Event=torch.Event,
        default_generators=(torch.default_generator,) * _DEVICES,  # random operators use the CPU's
        is_current_stream_capturing=lambda: False,
        _initialized=True,
        _cached_device_count=_DEVICES,
        _exchange_device=exchange_device,
        _maybe_exchange_device=exchange_device,
        _get_device_properties=lambda index: properties,
    )
