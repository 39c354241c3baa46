"""
An open back end for cuTile.jl: kernels run through Triton on NVIDIA and AMD GPUs, or on the CPU.

The compiler is the Python package `tiletriton`. This package gets Tile IR bytecode out of
cuTile.jl, and hands it over with a launch's arguments.
"""
module TileTriton

# First, as under juliacall. In that order Julia rejects more of cuTile's precompiled code, and the
# workload must not build on any of that.
using PythonCall

import Adapt, CUDACore, Random, TOML
import cuTile as ct
using PrecompileTools: @compile_workload, @setup_workload
using Preferences: @load_preference

export TileTritonError, TritonArray, TritonRun
export code_triton, install_shim!, launch!, target, triton_kernel, use_rocm!
public Target, TritonKernel, synchronize

"julia_src, also where the package was found through the links at the top of the repository."
directory() = dirname(realpath(dirname(pathof(TileTriton))))

function preference(name::String, given, choices::Tuple)
    given === nothing && return first(choices)
    given in choices && return given
    error("TileTriton's preference `$name` is $(join(map(repr, choices), " or ")), not $(repr(given))")
end

"Whether internals/ is in use. It is written for the one release that it has run on."
const INTERNALS = preference("compiler_internals", @load_preference("compiler_internals"), (true, false)) &&
    v"1.12" <= VERSION < v"1.13-"
const LARGE_WORKLOAD = preference("workload", @load_preference("workload"), ("small", "large")) == "large"

include("python.jl")
include("interrupts.jl")
include("array.jl")
include("cutile.jl")
include("translation.jl")
if INTERNALS
    include("internals/interpreter.jl")
    include("internals/constants.jl")
    include("internals/image.jl")
    include("internals/collections.jl")
end
include("arguments.jl")
include("streams.jl")
include("kernel.jl")
include("shim.jl")
include("frontend.jl")
include("script.jl")

"The functions of TileTriton under a second name: `TritonRun.launch!`, and so on."
module TritonRun
using ..TileTriton: code_triton, install_shim!, launch!, target, triton_kernel, use_rocm!
export code_triton, install_shim!, launch!, target, triton_kernel, use_rocm!
end

function __init__()
    @static if INTERNALS
        forget_lookups(OVERLAYS)
        restore_code()
    end
    COMPILER_WORLD[] = Base.get_world_counter()
    return
end

include("workload.jl")
include("precompile.jl")

end
