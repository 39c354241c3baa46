# The adapter for cuTile.jl 1.0.0. Every use of its private names is here or in internals/.

let found = pkgversion(ct)
    found == v"1.0.0" || error(
        "TileTriton relies on the internals of cuTile.jl 1.0.0, and found cuTile.jl $found. " *
        "Install that release: import Pkg; Pkg.add(name=\"cuTile\", version=\"1.0.0\")")
end

import cuTile: device_pointer
using cuTile: array_spec, cuTileconvert, is_ghost_type

const BYTECODE_VERSION = v"13.4"

"Stands for every other vendor's chip. `ByTarget` gives it the default, and nothing is withheld."
const FOREIGN_CAPABILITY = v"9.42"

cache_owner(number::Int) = ct.TileCacheKey(v"0", BYTECODE_VERSION, number, nothing, nothing, nothing)

"Inference does not depend on the target or the hints, so all of them share the cache of number 0."
inference_cache(number::Int, world::UInt) = ct.CacheView{ct.CuTileResults}(cache_owner(number), world)

const OVERLAYS = ct.cuTileMethodTable

const HINT_NAMES = (:opt_level, :num_ctas, :occupancy, :num_worker_warps)

const CodegenOptions = ct.CGOpts

codegen_options(capability::VersionNumber, hints::Dict{Symbol,Any}) =
    ct.CGOpts((capability, map(name -> get(hints, name, nothing), HINT_NAMES)..., BYTECODE_VERSION))

"What is inferred for a kernel. `constants` is `nothing` if it has none."
function specialization(@nospecialize(f), types::Vector{Any}, world::UInt)
    signature, constants = ct.process_const_argtypes(f, Tuple{types...})
    if constants !== nothing && !is_ghost_type(Core.Typeof(f))
        # What a closure captures is a parameter, with or without constants beside it.
        constants[1] = Core.Typeof(f)
    end
    return ct.lookup_method_instance(f, signature; world), constants::Union{Nothing,Vector{Any}}
end

is_inferred(cache, instance, constants::Vector{Any}) = ct.lookup(cache, instance, constants) !== nothing

"Infer a kernel if need be. What `make(code)` gives is kept for as long as Julia keeps that result."
function kept_with_inference(make, cache, instance, constants)
    code, results = ct.ensure_compiled(cache, instance, constants)
    results.tile_kernel === nothing && (results.tile_kernel = make(code))
    return results.tile_kernel
end

function emit(cache, instance, const_argtypes, opts::CodegenOptions, aliased::Bool)
    ir, returned = ct.emit_julia(cache, instance; const_argtypes)
    check_interrupt()
    structured, returned, meta = ct.emit_structured(ir, returned)
    aliased && pin_loads!(structured)
    # Only checked: Triton has one level of optimization.
    ct.resolve_hint(opts.opt_level, meta, :opt_level, opts.sm_arch)
    name = ct.sanitize_name(string(instance.def.name))
    bytecode = ct.emit_tile(structured, returned, meta; name, opts, cache, const_argtypes)
    # cuTile catches all errors in places, and what it makes of an interrupt must not be kept.
    check_interrupt()
    return bytecode
end

"""
cuTile takes a kernel's arrays to be separate, and moves a load out of a loop that stores only to
others. The back end can order accesses, but not put a load back. One with no flags stays in place.
"""
function pin_loads!(structured)
    for block in ct.eachblock(structured), instruction in ct.instructions(block)
        call = ct.resolve_call(block, instruction)
        call !== nothing && ct.classify_memory_op(first(call)) == ct.MEM_LOAD && (instruction[:flag] = UInt32(0))
    end
end

new_seed() = ct.KernelState().seed

"Tell the `@device_code_*` macros of a kernel."
function announce(@nospecialize(f), types::Vector{Any})
    hook = ct.compile_hook[]
    hook === nothing || Base.invokelatest(hook, f, Tuple{types...})
    return
end

"The frames of the kernel at which compilation failed, outermost first."
failed_frames(error::ct.CodegenErrors) = first(error.errors).stack
failed_frames(error::ct.InternalCompilerError) = error.stack
failed_frames(@nospecialize(error)) = ()

Broadcast.BroadcastStyle(::ct.TiledStyle{N}, ::HostStyle{M}) where {N,M} = ct.TiledStyle{max(N, M)}()

const RANDOM_FILLS = (
    (:rand, :rand!, ct.rand_fill_kernel, ct.RandTypes),
    (:randn, :randn!, ct.randn_fill_kernel, ct.RandnTypes),
    (:randexp, :randexp!, ct.randexp_fill_kernel, ct.RandnTypes),
)

function fill_random!(kernel, rng::ct.RNG, a::TritonArray)
    isempty(a) && return a
    blocks = cld(length(a), ct.RAND_FILL_TILE)
    launch!(kernel, blocks, vec(a), rng.seed, rng.counter)
    ct.advance_counter!(rng, UInt32(blocks * ct.RAND_FILL_TILE))
    return a
end

for (_, filler, kernel, Types) in RANDOM_FILLS
    @eval Random.$filler(rng::ct.RNG, a::TritonArray{<:$Types}) = fill_random!($kernel, rng, a)
    @eval ct.$filler(a::TritonArray{<:$Types}) = fill_random!($kernel, ct.get_global_rng(), a)
end

"NVIDIA's text where cuTile finds a disassembler that reads this version, and else our own."
function disassemble(bytecode::Vector{UInt8}, version::VersionNumber, debuginfo::Bool)
    readable = try
        ct.tileir_disassembler_version() >= version
    catch error
        error isa ErrorException || rethrow()
        false
    end
    readable || return python(string, "disassemble", bytecode)
    # cuTile's frozen world is from before the shim, so this is cuTile's own method.
    return ct.invoke_frozen(ct.disassemble_tileir, bytecode, version; debuginfo)
end

"Replace the methods through which cuTile reaches `tileiras` and the CUDA driver."
function replace_methods()
    @eval begin
        ct.cufunction(@nospecialize(f), @nospecialize(tt::Type{<:Tuple}=Tuple{}); options...) =
            shim_kernel(f, tt, Dict{Symbol,Any}(options))
        ct.launch(@nospecialize(f), @nospecialize(grid), @nospecialize(args...); options...) =
            shim_launch(f, grid, args, Dict{Symbol,Any}(options))
        ct.device_pointer(a::Union{CUDACore.CuArray{T},SubArray{T,<:Any,<:CUDACore.CuArray}}) where {T} =
            reinterpret(Ptr{T}, pointer_on_own_gpu(a))
        ct.bytecode_version() = BYTECODE_VERSION
        ct.default_sm_arch() = capability(get(SHIM_OPTIONS, :target, nothing))
        ct.disassemble_tileir(bytecode::Vector{UInt8}, version::VersionNumber; debuginfo::Bool=false) =
            disassemble(bytecode, version, debuginfo)
    end
    for (maker, filler, _, Types) in RANDOM_FILLS
        @eval Random.$maker(rng::ct.RNG, ::Type{T}, dims::Dims) where {T<:$Types} =
            Random.$filler(rng, shim_array(T, dims))
    end
end
