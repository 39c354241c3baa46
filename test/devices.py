"""Runs one test body on the CPU executor, or on a real or emulated GPU, with NumPy arrays."""

import dataclasses

import numpy as np

import tiletriton
from tiletriton.runtime import devices
from tiletriton.runtime.arrays import as_array


class Executor:
    """The CPU executor on one target's lowering. Each kernel is also compiled for that target."""

    is_gpu = is_hardware = False

    def __init__(self, name):
        self.target = tiletriton.target(name)

    def launch(self, kernel, grid, *args, **options):
        tiletriton.launch(kernel, grid, *args, target=self.target, **options)
        options.pop("dependent", None)
        tiletriton.triton_kernel(kernel, args, target=self.target, **options)


class Gpu:
    """Mirrors each array's whole allocation on the GPU, so that views keep their layout."""

    is_gpu = True

    def __init__(self):
        self.place = devices.default_place()
        self.target = devices.default_target()
        self.is_hardware = devices.gpu_at(self.place).properties["name"] != b"Emulated"

    def launch(self, kernel, grid, *args, **options):
        import cupy

        mirrors = {}
        tiletriton.launch(kernel, grid, *(self._mirror(each, mirrors) for each in args), **options)
        cupy.cuda.Device().synchronize()
        for host, copy in mirrors.values():
            if host.flags.writeable:
                host[:] = copy.get()

    def _mirror(self, value, mirrors):
        import cupy

        if type(value) in (tuple, list):
            return type(value)(self._mirror(each, mirrors) for each in value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type | tiletriton.Constant):
            fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
            return type(value)(**{name: self._mirror(x, mirrors) for name, x in fields.items()})
        if not isinstance(value, np.ndarray):
            return value
        root = value
        while isinstance(getattr(root, "base", None), np.ndarray) or _is_strided_proxy(root):
            root = root.base if isinstance(root.base, np.ndarray) else root.base.base
        if id(root) not in mirrors:
            host = root.ravel(order="K").view(np.uint8)
            # The same alignment as on the host, so that both run the same variant.
            skew = host.ctypes.data % 16
            # Not from CuPy's pool, so that compute-sanitizer knows where the array ends.
            memory = cupy.cuda.MemoryPointer(cupy.cuda.Memory(max(skew + host.size, 1)), skew)
            copy = cupy.ndarray(host.size, np.uint8, memory)
            copy.set(host)
            mirrors[id(root)] = host, copy
        host, copy = mirrors[id(root)]
        array = as_array(value)
        pointer = copy.data.ptr + array.pointer - host.ctypes.data
        return array._replace(pointer=pointer, place=self.place, owner=copy)


def _is_strided_proxy(array):
    """`as_strided` hides the real base behind an object of its own."""
    return isinstance(getattr(array.base, "base", None), np.ndarray)
