# cuTile's compiler specializes on each new op, tile shape and array layout, and Julia would take far
# longer to compile those methods than to run them. What is here spares that, and changes no result.

"Julia's `--compile=min`."
const INTERPRET = Cint(3)

compile_mode(m::Module) = @ccall jl_get_module_compile(m::Any)::Cint
compile_mode!(m::Module, mode::Cint) = @ccall jl_set_module_compile(m::Any, mode::Cint)::Cvoid

"""
Call `f(args...)`, with Julia interpreting the methods of `modules` that have no machine code yet.
Those stay interpreted, so this is for modules that the user's own code does not run.
"""
Base.@nospecializeinfer function interpreting(modules::Tuple{Vararg{Module}}, f, @nospecialize(args...))
    before = map(compile_mode, modules)
    foreach(m -> compile_mode!(m, INTERPRET), modules)
    try
        return f(args...)
    finally
        foreach(compile_mode!, modules, before)
    end
end

"What relies on the internals of one Julia release is left out on others, where kernels take longer."
const KNOWN_RELEASE = v"1.12" <= VERSION < v"1.13-"

"An instance that its method does not list, and so with a cache of its own."
function unlisted_copy(instance::MethodInstance)
    twin = @ccall jl_new_method_instance_uninit()::Ref{MethodInstance}
    twin.def, twin.specTypes, twin.sparam_vals = instance.def, instance.specTypes, instance.sparam_vals
    return twin
end

"A result of inference that claims nothing, and has no source."
blank_code(instance::MethodInstance, owner, world::UInt) =
    CodeInstance(instance, owner, Any, Any, nothing, nothing, Int32(0), world, typemax(UInt), UInt32(0),
                 Core.Compiler.NULL_ANALYSIS_RESULTS, nothing, Core.svec())

const HEAP_SETTLED = Ref(false)

"""
Loading leaves Julia's collector with a pass over all loaded code to make, which takes as long as a
large kernel. The first kernel pays for it. These collections are minor ones if no such pass is due.
"""
function settle_heap()
    HEAP_SETTLED[] && return
    HEAP_SETTLED[] = true
    GC.gc(false)  # May be the full sweep that has the next one mark everything.
    GC.gc(false)
end

# Common subexpressions are found with a `Dict` whose keys are tuples of a function and its operands,
# so that nearly every key has a type of its own.
const ValueNumbers = Dict{Tuple,Core.SSAValue}
const UNIFORM_KEYS = ScopedValue(false)

"Call `f`, with all keys of `ValueNumbers` stored as one type. Other tasks see no change."
with_uniform_keys(f) = with(f, UNIFORM_KEYS => true)

struct Operation
    parts::Vector{Any}
end
Base.hash(operation::Operation, seed::UInt) = foldr(hash, operation.parts; init=seed)
Base.isequal(a::Operation, b::Operation) = length(a.parts) == length(b.parts) &&
    all(i -> a.parts[i] === b.parts[i] || isequal(a.parts[i], b.parts[i]), eachindex(a.parts))

Base.@nospecializeinfer stored(@nospecialize(key::Tuple)) =
    UNIFORM_KEYS[] ? (Operation(convert_all(identity, key)),) : key
Base.@nospecializeinfer Base.get(table::ValueNumbers, @nospecialize(key::Tuple), ::Nothing) =
    @invoke get(table::Dict, stored(key)::Any, nothing::Any)
Base.@nospecializeinfer Base.setindex!(table::ValueNumbers, value::Core.SSAValue, @nospecialize(key::Tuple)) =
    @invoke setindex!(table::ValueNumbers, value::Any, stored(key)::Tuple)
