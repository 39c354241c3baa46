# Calls into the Python package, and its errors as Julia's.

"""
An error of the back end. `kind` is the name of the Python class, such as `:ArgumentError`,
`:CompileError` or `:KernelError`. `file` and `line` are the kernel's, or `""` and `0`.
"""
struct TileTritonError <: Exception
    kind::Symbol
    message::String
    file::String
    line::Int
end
TileTritonError(kind::Symbol, message::String) = TileTritonError(kind, message, "", 0)

function Base.showerror(io::IO, error::TileTritonError)
    print(io, "TileTritonError: ")
    isempty(error.file) || print(io, error.file, ":", error.line, ": ")
    print(io, error.message)
end

const HOST_MODULE = Ref{Py}()

function host_module()
    isassigned(HOST_MODULE) && return HOST_MODULE[]
    try
        return HOST_MODULE[] = pyimport("tiletriton.julia.host")
    catch error
        error isa PyException && pyisinstance(error.v, pybuiltins.ImportError) || rethrow()
        executable = pyimport("sys").executable
        message = "the Python package tiletriton is not installed for $executable ($(error.v))"
        throw(TileTritonError(:FrontEndError, message))
    end
end

"Call a function of `tiletriton.julia.host`."
function python(name::String, @nospecialize(args...))
    Threads.threadid() == 1 || throw(TileTritonError(
        :DeviceError, "Python holds its lock on thread 1, so TileTriton must be called there"))
    host = host_module()
    failure = try
        return pygetattr(host, name)(args...)
    catch error
        error isa PyException && pyisinstance(error.v, host.TileTritonError) || rethrow()
        error.v
    end
    place = failure.location
    file, line = pytruth(place) ? (string(place.file), pyconvert(Int, place.line)) : ("", 0)
    throw(TileTritonError(Symbol(pytype(failure).__name__), string(failure.message), file, line))
end
