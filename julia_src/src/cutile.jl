# Every use of a private name of cuTile.jl is in this file.

let found = pkgversion(ct)
    v"1.0" <= found < v"1.1-" || error(
        "TileTriton relies on the internals of cuTile.jl 1.0, and found cuTile.jl $found. " *
        "Install a 1.0 release: import Pkg; Pkg.add(name=\"cuTile\", version=\"1.0\")")
end

import cuTile: device_pointer
using cuTile: array_spec, cuTileconvert, is_ghost_type

const BYTECODE_VERSION = v"13.4"

"Stands for every other vendor's chip. `ByTarget` gives it the default, and nothing is withheld."
const FOREIGN_CAPABILITY = v"9.42"

cache_owner(number::Integer) =
    ct.TileCacheKey(VersionNumber(0, number), BYTECODE_VERSION, nothing, nothing, nothing, nothing)

"Inference does not depend on the target or the hints, so all of them share one cache."
const CACHE_OWNER = cache_owner(0)

const OVERLAYS = ct.cuTileMethodTable

const HINT_NAMES = (:opt_level, :num_ctas, :occupancy, :num_worker_warps)

codegen_options(capability::VersionNumber, hints::Dict{Symbol,Any}) =
    ct.CGOpts((capability, map(name -> get(hints, name, nothing), HINT_NAMES)..., BYTECODE_VERSION))

"A kernel's Tile IR, and the back end's launchers for it by their options."
struct Compiled
    bytecode::Vector{UInt8}
    launchers::Dict{Dict{Symbol,Any},Py}
end

"""
The Tile IR of `f` for arguments of the converted `types`. It is kept with the result of inference,
so Julia drops it when a method that the kernel depends on is redefined.
"""
Base.@nospecializeinfer function compile(@nospecialize(f), types::Vector{Any}, options::ct.CGOpts)
    compiled = interpreting(COMPILER_MODULES, Base.invoke_in_world, COMPILER_WORLD[],
                            compile, f, types, options, Base.get_world_counter())::Compiled
    settle_heap()
    return compiled
end

const COMPILER_MODULES = (ct, ct.IRStructurizer)

"The compiler runs as it was precompiled, whatever later packages invalidate. Kernels do not."
const COMPILER_WORLD = Ref(typemax(UInt))

function compile(@nospecialize(f), types::Vector{Any}, options::ct.CGOpts, world::UInt)
    signature, constants = ct.process_const_argtypes(f, Tuple{types...})
    if constants !== nothing && !is_ghost_type(Core.Typeof(f))
        # What a closure captures is a parameter, with or without constants beside it.
        constants[1] = Core.Typeof(f)
    end
    instance = ct.lookup_method_instance(f, signature; world)
    owner = constants === nothing || SOURCE_HAS_EDGES ? CACHE_OWNER : cache_owner(world)
    cache = ct.CacheView{ct.CuTileResults}(owner, world)
    constants !== nothing && KNOWN_RELEASE && (instance = uninferred_twin(cache, instance))
    code, results = ct.ensure_compiled(cache, instance, constants)
    if results.tile_kernel === nothing
        constants !== nothing && SOURCE_HAS_EDGES && track_callees(code, constants)
        results.tile_kernel = Dict{ct.CGOpts,Compiled}()
    end
    return get!(results.tile_kernel::Dict{ct.CGOpts,Compiled}, options) do
        bytecode = with_uniform_keys(() -> emit(cache, instance, constants, options))
        Compiled(bytecode, Dict{Dict{Symbol,Any},Py}())
    end
end

"""
Before inference with constants, cuTile infers a kernel without them, only to keep the result with
that one. With no shapes known, this can take ten times as long. So it gets a twin of the instance,
which seems inferred already, and which no call can reach.
"""
function uninferred_twin(cache, instance::MethodInstance)
    # Julia drops this record if a global that the method names is redefined. It can't find the twin.
    records = ct.CacheView{ct.CuTileResults}(TWIN_OWNER, cache.world)
    record = ct.results(records, code_or_blank!(records, instance))
    record.tile_kernel === nothing && (record.tile_kernel = unlisted_copy(instance))
    twin = record.tile_kernel::MethodInstance
    code_or_blank!(cache, twin)
    return twin
end

const TWIN_OWNER = cache_owner(1)

function code_or_blank!(cache, instance::MethodInstance)
    haskey(cache, instance) || (cache[instance] = blank_code(instance, cache.owner, cache.world))
    return cache[instance]
end

"Without them, inference with constants can be trusted only until the next definition of anything."
const SOURCE_HAS_EDGES = VERSION >= v"1.12-"

"""
Inference with constants is kept with `code`, and records no dependencies of its own, though only it
knows a tile's shape, and so what is called on the tile. Make `code` depend on those calls.
"""
function track_callees(code::CodeInstance, constants::Vector{Any})
    edges = ct.get_source(code, constants).edges::Core.SimpleVector
    # Julia follows a backedge only if the caller lists the edge too.
    @atomic code.edges = Core.svec(code.edges..., edges...)
    Core.Compiler.store_backedges(code, edges)
end

function emit(cache, instance::MethodInstance, const_argtypes, opts::ct.CGOpts)
    ir, returned = ct.emit_julia(cache, instance; const_argtypes)
    structured, returned, meta = ct.emit_structured(ir, returned)
    # Only checked: Triton has one level of optimization.
    ct.resolve_hint(opts.opt_level, meta, :opt_level, opts.sm_arch)
    name = ct.sanitize_name(string(instance.def.name))
    return ct.emit_tile(structured, returned, meta; name, opts, cache, const_argtypes)
end

"Compile the emitter of each intrinsic and each kind of region, whether the workload has it or not."
function precompile_compiler()
    for emitter in (ct.emit_if_op!, ct.emit_for_op!, ct.emit_loop_op!, ct.emit_while_op!)
        foreach(method -> precompile(method.sig), methods(emitter))
    end
    for name in names(ct.Intrinsics; all=true)
        (intrinsic = getglobal(ct.Intrinsics, name)) isa Function || continue
        precompile(ct.emit_intrinsic!, (ct.CGCtx, typeof(intrinsic), Vector{Any}))
        precompile(ct.efunc, (typeof(intrinsic), Core.Compiler.Effects))
    end
end

"""
cuTile walks a whole kernel for each value that it replaces, and that walk is specialized on the type
of the replacement. Interpreted, it would be most of a large kernel's time. Compile it for each literal.
"""
function precompile_replacements(f, types, literal_types)
    structured, _ = only(ct.code_structured(f, types; optimize=false))
    for T in literal_types
        ct.replace_uses!(structured.entry, Core.SSAValue(0), zero(T))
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
    readable || return string(python("disassemble", pybytes(bytecode)))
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
