"""tiletriton: an open back end for cuTile, through Triton, on NVIDIA and AMD GPUs.

Importing it loads only what launching an exported kernel needs: none of Triton, MLIR, Julia, cuTile
or CuPy, and none of our compiler.
"""

import importlib
from typing import TYPE_CHECKING

from tiletriton.abi.arguments import Constant
from tiletriton.base.errors import (
    ArgumentError,
    BytecodeError,
    CompileError,
    DeviceError,
    FileError,
    FrontEndError,
    KernelError,
    TileTritonError,
    UnsupportedError,
)
from tiletriton.base.forking import COMPILING
from tiletriton.base.targets import Target, target
from tiletriton.dispatch.kernel import Kernel, Report
from tiletriton.pytorch import torch_op
from tiletriton.runtime.arrays import ArraySpec
from tiletriton.runtime.devices import use_rocm

if TYPE_CHECKING:
    from tiletriton import julia
    from tiletriton.api import code_triton, export_kernel, launch, triton_kernel
    from tiletriton.dispatch.exported import load_kernel
    from tiletriton.shim import install_shim, uninstall_shim

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "ArraySpec",
    "BytecodeError",
    "CompileError",
    "Constant",
    "DeviceError",
    "FileError",
    "FrontEndError",
    "Kernel",
    "KernelError",
    "Report",
    "Target",
    "TileTritonError",
    "UnsupportedError",
    "code_triton",
    "export_kernel",
    "install_shim",
    "julia",
    "launch",
    "load_kernel",
    "target",
    "torch_op",
    "triton_kernel",
    "uninstall_shim",
    "use_rocm",
]

_HOMES = {
    "julia": "julia",
    "install_shim": "shim",
    "uninstall_shim": "shim",
    "load_kernel": "dispatch.exported",
}


def __getattr__(name: str) -> object:
    """The names that are slow to import are brought in when they are first used."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = _HOMES.get(name, "api")
    with COMPILING:
        module = importlib.import_module(f"{__name__}.{home}")
    return globals().setdefault(name, module if name == home else getattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
