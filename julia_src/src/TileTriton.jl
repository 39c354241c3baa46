"""
An open back end for cuTile.jl: kernels run through Triton on NVIDIA and AMD GPUs, or on the CPU.

The compiler is the Python package `tiletriton`. This package gets Tile IR bytecode out of
cuTile.jl, and hands it over with a launch's arguments.
"""
module TileTriton

# Before cuTile, which fixes the world of its compiler when it loads. The other way round,
# PythonCall would invalidate that compiler and none of it would be kept by precompilation.
using PythonCall

import Adapt, CUDACore, Random
import cuTile as ct
using PrecompileTools: @compile_workload, @setup_workload

export TileTritonError, TritonArray, TritonRun
export code_triton, install_shim!, launch!, target, triton_kernel, use_rocm!
public Target, TritonKernel, synchronize

include("python.jl")
include("array.jl")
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

include("precompile.jl")

end
