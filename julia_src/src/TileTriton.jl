"""
An open back end for cuTile.jl: kernels run through Triton on NVIDIA and AMD GPUs, or on the CPU.

The compiler is the Python package `tiletriton`. This package gets Tile IR bytecode out of
cuTile.jl, and hands it over with a launch's arguments.
"""
module TileTriton

import Adapt, CUDACore, Random
import cuTile as ct
using Base.ScopedValues: ScopedValue, with
using Core: CodeInstance, MethodInstance
using PrecompileTools: @compile_workload, @setup_workload
using PythonCall

export TileTritonError, TritonArray, TritonRun
export code_triton, install_shim!, launch!, target, triton_kernel, use_rocm!
public Target, TritonKernel, synchronize

include("python.jl")
include("array.jl")
include("latency.jl")
include("image.jl")
include("cutile.jl")
include("arguments.jl")
include("kernel.jl")
include("shim.jl")
include("frontend.jl")

"The functions of TileTriton under a second name: `TritonRun.launch!`, and so on."
module TritonRun
using ..TileTriton: code_triton, install_shim!, launch!, target, triton_kernel, use_rocm!
export code_triton, install_shim!, launch!, target, triton_kernel, use_rocm!
end

function __init__()
    if KNOWN_RELEASE
        forget_lookups(OVERLAYS)
        restore_code()
    end
    COMPILER_WORLD[] = Base.get_world_counter()
    return
end

include("workload.jl")
include("precompile.jl")

end
