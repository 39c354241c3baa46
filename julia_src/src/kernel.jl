# Compiling, launching and reflection.

"A GPU architecture to compile for. Get one from [`target`](@ref)."
struct Target
    name::String
end
Base.show(io::IO, chip::Target) = print(io, "target(", repr(chip.name), ")")

"""
    target(name; arch) -> Target

Look up a target by vendor (`:nvidia`, `:amd`) or by chip (`"sm_90"`, `"gfx942"`). With a vendor,
`arch` picks one of its chips.
"""
target(name::Union{Symbol,AbstractString}; arch=nothing) =
    Target(python(string, "target_name", String(name), plain(arch)))

"""
    use_rocm!()

Make AMD the default: for reflection, and for the place of new `TritonArray`s.
"""
use_rocm!() = python(ignore, "use_rocm")

plain(@nospecialize(option)) =
    option isa Target ? option.name : option isa Symbol ? String(option) : option

function python_options(options::Dict{Symbol,Any})
    result = Dict{String,Any}()
    for (name, value) in options
        name === :sm_arch || name in HINT_NAMES || (result[String(name)] = plain(value))
    end
    return result
end

"The compute capability under which cuTile sees a chip, from the back end's number for it."
compute_capability(number::Py) =
    pytruth(number) ? VersionNumber(divrem(pyconvert(Int, number), 10)...) : FOREIGN_CAPABILITY
capability(@nospecialize(chip)) = python(compute_capability, "capability", plain(chip))::VersionNumber

"A translation under one set of options, as the back end holds it."
struct BackEndKernel
    "A `JuliaBytecode` of `tiletriton.julia.host`."
    source::Py
    options::CodegenOptions
    addresses::Vector{Int}
end

"`types[1]` is the type of `f`, and the others are those of the arguments."
function back_end_kernel(@nospecialize(f), types::Vector{Any}, options::Dict{Symbol,Any})
    check_arguments(f, types)
    arguments = types[2:end]
    announce(f, arguments)
    arch = @something get(options, :sm_arch, nothing) capability(get(options, :target, nothing))
    codegen = codegen_options(arch, options)
    return @lock COMPILER_LOCK begin
        translation = translate(f, arguments, Job(codegen, false))
        get!(translation.kernels, options) do
            source = python(identity, "JuliaBytecode", translation.bytecode, layout(types),
                            labels(f, types), python_options(options), Int[type_number(T) for T in types])
            BackEndKernel(source, codegen, address_positions(types))
        end::BackEndKernel
    end
end

"A compiled kernel. It is also callable, as CUDA.jl's kernels are: `k(args...; blocks, stream)`."
mutable struct TritonKernel{F,TT} <: CUDACore.AbstractKernel{F,TT}
    const f::F
    const options::Dict{Symbol,Any}
    # `back_end` holds for these types, until something is defined.
    const types::Vector{Any}
    world::UInt
    back_end::BackEndKernel
end

Base.@nospecializeinfer function new_kernel(@nospecialize(f), arguments::Vector{Any},
                                            options::Dict{Symbol,Any})
    converted = kernel_argument(f)
    types, world = pushfirst!(copy(arguments), Core.Typeof(converted)), Base.get_world_counter()
    Kernel = TritonKernel{Core.Typeof(f),Tuple{arguments...}}
    return Kernel(f, options, types, world, back_end_kernel(converted, types, options))
end

function described_kernel(@nospecialize(f), @nospecialize(argtypes), options::Dict{Symbol,Any})
    types = argtypes isa Type ? argtypes.parameters : argtypes
    return new_kernel(f, Any[converted_type(T) for T in types], options)
end

"""
    triton_kernel(f, argtypes; name, target, options...) -> TritonKernel

Compile `f` for arguments of the types in the tuple `argtypes`. An array's type may be that of the
host (`Matrix{Float32}`) or of the kernel (`cuTile.TileArray{Float32,2}`).

`options` are the back end's (`num_warps`, `num_stages`, …) and cuTile's hints (`occupancy`, …).
"""
function triton_kernel(@nospecialize(f), @nospecialize(argtypes); options...)
    kernel = described_kernel(f, argtypes, Dict{Symbol,Any}(options))
    python(ignore, "compile_ahead", kernel.back_end.source, examples(kernel.types))
    return kernel
end

"""
    code_triton(f, argtypes; stage=:ttir, target, options...) -> String

The code that a launch would run. This needs no GPU. `stage` is `:structured`, `:ttir`, `:ttgir` or
`:llir`, then `:ptx` or `:sass` for NVIDIA and `:amdgcn` for AMD. The stage `:triton` is a Python
module of `@triton.jit` source.
"""
function code_triton(@nospecialize(f), @nospecialize(argtypes); stage=:ttir, options...)
    kernel = described_kernel(f, argtypes, Dict{Symbol,Any}(options))
    return python(string, "code", kernel.back_end.source, examples(kernel.types), String(stage))::String
end

"""
    launch!(kernel, grid, args...; stream, dependent=false)
    launch!(f, grid, args...; stream, dependent=false, options...)

Run a kernel over a grid of blocks. The arrays decide the device: `Array`s run on the CPU executor,
and device arrays on their GPU, on `stream` or else the current stream of their library.

Arguments of other types than the kernel was compiled for get a variant of their own.
"""
function launch!(@nospecialize(f), @nospecialize(grid), @nospecialize(args...);
                 stream=nothing, dependent::Bool=false, options...)
    given = Dict{Symbol,Any}(options)
    GC.@preserve f args run(f, grid, convert_all(kernel_argument, args), stream, dependent, given)
end

function (kernel::TritonKernel)(@nospecialize(args...); blocks=1, threads=1, convert=nothing,
                                stream=nothing, dependent::Bool=false)
    @nospecialize kernel
    all(==(1), threads) || throw(TileTritonError(
        :ArgumentError, "the compiler chooses a tile kernel's threads; leave `threads` out"))
    launch!(kernel, blocks, args...; stream, dependent)
end

# Without these annotations, Julia would compile the launch path again for each kernel.
Base.@nospecializeinfer function convert_all(convert, @nospecialize(args::Tuple))
    values = Vector{Any}(undef, nfields(args))
    for i in eachindex(values)
        values[i] = convert(args[i])
    end
    return values
end

Base.@nospecializeinfer function run(@nospecialize(f), @nospecialize(grid), values::Vector{Any},
                                     @nospecialize(stream), dependent::Bool, options::Dict{Symbol,Any})
    pushfirst!(values, kernel_argument(f isa TritonKernel ? f.f : f))
    types = types_of(values)
    found::BackEndKernel = if !(f isa TritonKernel)
        back_end_kernel(values[1], types, options)
    elseif isempty(options) && types == f.types
        refresh!(f, values[1])
    else
        back_end_kernel(values[1], types, merge(f.options, options))
    end
    words, seed, given = pack(values), new_seed(), stream_handle(stream)
    own = given === nothing ? task_stream(words, found.addresses) : nothing
    printed = python(read_output, "launch", found.source, grid, words, seed, given, own, dependent)
    if printed === nothing
        bytecode = translate(values[1], types[2:end], Job(found.options, true)).bytecode
        python(ignore, "allow_aliases", found.source, bytecode)
        printed = python(read_output, "launch", found.source, grid, words, seed, given, own, dependent)
    end
    isempty(printed::String) || print(printed)
    return
end

"What a kernel printed, or `nothing` if its arrays overlap and it has no bytecode for that yet."
read_output(result::Py) = pyis(result, pybuiltins.None) ? nothing : string(result)

function refresh!(@nospecialize(kernel::TritonKernel), @nospecialize(f))
    @lock COMPILER_LOCK begin
        if (world = Base.get_world_counter()) == kernel.world
            announce(f, kernel.types[2:end])
        else
            kernel.back_end, kernel.world = back_end_kernel(f, kernel.types, kernel.options), world
        end
        return kernel.back_end
    end
end
