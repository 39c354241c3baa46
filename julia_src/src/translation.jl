# From a function to its Tile IR, which is kept until a definition that it may depend on changes.

"What decides the bytecode, besides the function and its argument types."
struct Job
    options::CodegenOptions
    "Some of the arrays overlap."
    aliased::Bool
end

"A kernel's Tile IR, and the back end's kernels for it by their options."
struct Translation
    bytecode::Vector{UInt8}
    kernels::Dict{Dict{Symbol,Any},Any}
end
Translation(bytecode::Vector{UInt8}) = Translation(bytecode, Dict{Dict{Symbol,Any},Any}())

const Translations = Dict{Job,Translation}

"cuTile's compiler has global state, and so do the caches here."
const COMPILER_LOCK = ReentrantLock()

"The compiler runs as it was precompiled, whatever later packages invalidate. Kernels do not."
const COMPILER_WORLD = Ref(typemax(UInt))

"The Tile IR of `f` for arguments of the converted `types`."
Base.@nospecializeinfer function translate(@nospecialize(f), types::Vector{Any}, job::Job)
    @lock COMPILER_LOCK @with_finalizers begin
        call = (COMPILER_WORLD[], translate_in, Base.get_world_counter(), f, types, job)
        (@static INTERNALS ? interpreting(Base.invoke_in_world, call...) :
                             Base.invoke_in_world(call...))::Translation
    end
end

function translate_in(world::UInt, @nospecialize(f), types::Vector{Any}, job::Job)
    instance, constants = specialization(f, types, world)
    if constants === nothing
        cache = inference_cache(0, world)
        known = kept_with_inference(_ -> Translations(), cache, instance, nothing)::Translations
        return get!(() -> Translation(emit(cache, instance, nothing, job.options, job.aliased)), known, job)
    end
    @static INTERNALS && return tracked_translation(instance, constants, job, world)
    known = get!(Translations, translations_of(world), Tuple{Core.Typeof(f),types...})
    return get!(() -> Translation(emit_afresh(instance, constants, job, world)), known, job)
end

# Inference with constants records no dependencies, though only it knows a tile's shape, and so what
# is called on the tile. Its results can be trusted only until the next definition of anything.

const UNTRACKED = IdDict{Type,Translations}()
const UNTRACKED_WORLD = Ref(UInt(0))

function translations_of(world::UInt)
    UNTRACKED_WORLD[] == world || empty!(UNTRACKED)
    UNTRACKED_WORLD[] = world
    return UNTRACKED
end

"Infer the kernel itself anew. What it calls stays in the cache, where Julia keeps it up to date."
function emit_afresh(instance, constants::Vector{Any}, job::Job, world::UInt)
    # The result is filed under this very vector, and is not found again once that is empty. Should a
    # release of CompilerCaching copy it, another cache has to serve.
    key, number = copy(constants), 0
    while is_inferred(inference_cache(number, world), instance, key)
        number += 1
    end
    try
        return emit(inference_cache(number, world), instance, key, job.options, job.aliased)
    finally
        empty!(key)
    end
end
