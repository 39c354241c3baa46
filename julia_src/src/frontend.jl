# What the Python package calls, to launch Julia kernels. See `frontends/cutile_julia.py`.

"Python knows a Julia type by its position here, which it can hash without entering Julia."
const NUMBERED_TYPES = Any[]
const TYPE_NUMBERS = IdDict{Any,Int}()

function type_number(@nospecialize(T))
    haskey(TYPE_NUMBERS, T) || (TYPE_NUMBERS[T] = length(push!(NUMBERED_TYPES, T)))
    return TYPE_NUMBERS[T]
end

const ELEMENT_TYPES = Dict{String,Any}(dtype_name(T) => T for T in (
    Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64,
    Float16, ct.BFloat16, Float32, ct.TFloat32, Float64))

function element_type(dtype::Py)
    name = string(dtype)
    return get(ELEMENT_TYPES, name) do
        wanted = Symbol(uppercasefirst(replace(name, r"_.*" => uppercase)))
        for package in Base.loaded_modules_array()
            nameof(package) in (:Microfloats, :DLFP8Types) && isdefined(package, wanted) &&
                return getglobal(package, wanted)
        end
        throw(TileTritonError(:ArgumentError, "Julia has no $wanted yet; load Microfloats.jl"))
    end
end

integers(items::Py) = Tuple(Int[pyconvert(Int, item) for item in items])

function described_type(description::Py)
    kind, first = string(description[0]), description[1]
    kind == "julia" && return NUMBERED_TYPES[pyconvert(Int, first)]
    kind == "scalar" && return element_type(first)
    kind == "constant" && return typeof(ct.Constant(described_value(first)))
    kind == "nothing" && return Nothing
    if kind == "array"
        _, _, wide, alignment, contiguous, stride_divisors, size_divisors, overlaps = description
        N = pylen(size_divisors)
        spec = ct.ArraySpec{N}(pyconvert(Int, alignment), pytruth(contiguous),
                               integers(stride_divisors), integers(size_divisors), pytruth(overlaps))
        return ct.TileArray{element_type(first),N,pytruth(wide) ? Int64 : Int32,spec}
    end
    items = Tuple{Any[described_type(item) for item in first]...}
    kind == "tuple" && return items
    return NamedTuple{Tuple(Symbol[Symbol(name) for name in description[2]]),items}
end

function described_value(description::Py)
    kind, first = string(description[0]), description[1]
    kind == "julia" && return NUMBERED_TYPES[pyconvert(Int, first)]()[]
    kind == "type" && return element_type(first)
    kind == "symbol" && return Symbol(first)
    kind == "nothing" && return nothing
    kind == "tuple" && return Tuple(Any[described_value(item) for item in first])
    return only(reinterpret(element_type(first), pybytes(Vector{UInt8}, description[2])))
end

function python_bytecode(raised::Py, f::Py, descriptions::Py, number::Py, aliased::Py)
    types = Any[described_type(each) for each in descriptions]
    job = Job(codegen_options(compute_capability(number), Dict{Symbol,Any}()), pytruth(aliased))
    kernel = Ref{Any}(kernel_argument(pyjlvalue(f)))
    return pybytes(interruptibly(() -> translate(kernel[], types, job).bytecode, raised)::Vector{UInt8})
end

"The number of a Julia value's converted type, its layout and its words."
function python_flatten(wrapper::Py)
    values = Any[kernel_argument(pyjlvalue(wrapper))]
    types = types_of(values)
    for T in leaves(types)
        is_passable(T) || throw(TileTritonError(:ArgumentError, refusal(T)))
    end
    return pytuple((type_number(only(types)), layout(types), to_python(pack(values))))
end

function python_constant(wrapper::Py)
    value = pyjlvalue(wrapper)
    isbits(value) || value isa Type ||
        throw(TileTritonError(:ArgumentError, "a $(typeof(value)) can't be a Constant"))
    return Py(type_number(typeof(ct.Constant(value))))
end

"A function's file and line."
function python_location(wrapper::Py)
    found = methods(pyjlvalue(wrapper))
    return length(found) == 1 ? pytuple((String(found[1].file), found[1].line)) : pybuiltins.None
end

python_parameters(wrapper::Py) = to_python(parameter_names(pyjlvalue(wrapper)))

"The function of a numbered type, unless it has captured something."
function python_function(number::Py)
    T = NUMBERED_TYPES[pyconvert(Int, number)]
    return Base.issingletontype(T) ? Py(T.instance) : pybuiltins.None
end

"How many leaves a numbered type has, and its dtype and value if it is a constant number."
function python_contents(number::Py)
    T = NUMBERED_TYPES[pyconvert(Int, number)]
    value = T <: ct.Constant ? T()[] : nothing
    is_number = value isa Union{Bool,Base.BitInteger64,Base.IEEEFloat}
    constant = is_number ? (dtype_name(typeof(value)), value) : nothing
    return pytuple((length(leaves(Any[T])), constant))
end

"An exception's message, whether the arguments are at fault, and the kernel's file and line."
function python_explain(wrapper::Py)
    error = pyconvert(Any, wrapper)
    message = error isa TileTritonError ? error.message : sprint(showerror, error)
    frames = failed_frames(error)
    # The innermost frame in the kernel's own file, as for the back end's errors.
    own = findlast(frame -> frame.file == frames[1].file, frames)
    place = own === nothing ? nothing : (String(frames[own].file), frames[own].line)
    return pytuple((strip(message), error isa Union{MethodError,TileTritonError}, place))
end

python_stream(owner::Py, gpu::Py) =
    Py(stream_handle(current_stream(Val(Owner(pyconvert(UInt, owner))), pyconvert(Int, gpu))))

"Where Python can read the world counter without entering Julia."
python_world() = Py(UInt(cglobal(:jl_world_counter)))

function python_include(raised::Py, path::Py)
    file = string(path)
    namespace = Core.eval(Main, :(module $(gensym(first(splitext(basename(file))))) end))
    try
        interruptibly(() -> Base.include(code -> (check_interrupt(); code), namespace, file), raised)
    catch error
        # The file's own errors are `LoadError`s.
        error isa PyException && rethrow()
        # Below the file's own top level, there are only the frames that brought it here.
        frames = stacktrace(catch_backtrace())
        own = something(findlast(frame -> frame.file === Symbol(file), frames), 0)
        throw(TileTritonError(:FrontEndError, invokelatest(sprint, showerror, error, frames[1:own])))
    end
    return Py(namespace)
end

"One type for all functions, so that PythonCall's side of a call is compiled once."
struct Callback
    f::Function
end
(callback::Callback)(args::Py...) = callback.f(args...)::Py

"The functions above by name. They take their arguments unconverted."
function python_interface()
    functions = pydict()
    for f in Any[python_bytecode, python_flatten, python_constant, python_location, python_parameters,
                 python_explain, python_stream, python_world, python_include, python_function,
                 python_contents]
        functions[chopprefix(String(nameof(f)), "python_")] = pyfunc(Callback(f))
    end
    return functions
end
