# Ctrl-C in a long call from Python.
#
# Python's handler of a signal only notes it, and a long call is expected to ask. Julia's own handling
# is no help there: it can only be turned on for the whole process, and then takes signals from Python.
# So the call asks whenever it waits, between its steps, and with internals/collections.jl after each
# garbage collection. If the program's handler raises, the call gets an `InterruptException`, and
# Python gets what was raised.

mutable struct Watch
    const task::Task
    "The Python frame that made the call. An exception of Julia's must not unwind through another."
    const frame::Ptr{Cvoid}
    "The list of what Python's handlers have raised. Python adds to it too, and raises the last."
    const raised::Py
    "How many of those have been noticed."
    noticed::Int
    "`task` has yet to be interrupted."
    is_due::Bool
    "How many more collections may be brought forward for that."
    retries::Int
end

const WATCH = Ref{Union{Nothing,Watch}}(nothing)

python_frame() = @ccall PyEval_GetFrame()::Ptr{Cvoid}

"Call `f` so that Python's signal handlers can end it."
function interruptibly(@nospecialize(f), raised::Py)
    threads = Threads.nthreads(:default) + Threads.nthreads(:interactive)
    try
        return threads == 1 && !Base.generating_output() ? watching(f, raised) : f()
    catch error
        while error isa LoadError
            error = error.error
        end
        # These may also come from Julia's own handler, and from Python code that Julia has called.
        error isa InterruptException && throw(PyException(pybuiltins.KeyboardInterrupt()))
        error isa PyException && !pyisinstance(error.v, pybuiltins.Exception) && throw(error)
        rethrow()
    end
end

function watching(@nospecialize(f), raised::Py)
    outer, watch = WATCH[], Watch(current_task(), python_frame(), raised, 0, false, 0)
    try
        WATCH[] = watch
        watch_waits()
        @static INTERNALS && watch_collections()
        return f()
    finally
        WATCH[] = outer
        # Also if Julia code has caught the interrupt, or made another error of it.
        pytruth(raised) && throw(InterruptException())
    end
end

"""
Run Python's handlers, and return the call's watch if it is to be interrupted. This may be in the
middle of anything of PythonCall's, so it keeps to Python's C API.
"""
function due_watch()
    watch = WATCH[]
    watch !== nothing && Threads.threadid() == 1 && holds_python_lock() || return nothing
    (@ccall PyErr_Occurred()::Ptr{Cvoid}) == C_NULL && python_frame() == watch.frame || return nothing
    raised = PythonCall.getptr(watch.raised)
    if !iszero(@ccall PyErr_CheckSignals()::Cint)
        kind, error, trace = Ref(C_NULL), Ref(C_NULL), Ref(C_NULL)
        @ccall PyErr_Fetch(kind::Ptr{Cvoid}, error::Ptr{Cvoid}, trace::Ptr{Cvoid})::Cvoid
        @ccall PyErr_NormalizeException(kind::Ptr{Cvoid}, error::Ptr{Cvoid}, trace::Ptr{Cvoid})::Cvoid
        @ccall PyList_Append(raised::Ptr{Cvoid}, error[]::Ptr{Cvoid})::Cint
        foreach(object -> @ccall(Py_DecRef(object[]::Ptr{Cvoid})::Cvoid), (kind, error, trace))
    end
    count = @ccall PyList_Size(raised::Ptr{Cvoid})::Cssize_t
    if count > watch.noticed
        watch.noticed, watch.is_due, watch.retries = count, true, 100
    end
    return watch.is_due ? watch : nothing
end

"Stop here if a handler has raised, even if other code has caught the interrupt."
function check_interrupt()
    watch = WATCH[]
    watch !== nothing && watch.task === current_task() || return
    due_watch()
    watch.is_due = false
    pytruth(watch.raised) && throw(InterruptException())
    return
end

# While the call waits, a task runs.

const WATCHER = Ref{Task}()

function watch_waits()
    isassigned(WATCHER) && !istaskdone(WATCHER[]) && return
    WATCHER[] = schedule(Task(interrupt_waits))
    return
end

function interrupt_waits()
    while WATCH[] !== nothing
        if (watch = due_watch()) !== nothing
            watch.is_due = false
            schedule(watch.task, InterruptException(); error=true)
        end
        sleep(0.05)
    end
end

"Lets a watched call be interrupted under a lock that no finalizer takes."
macro with_finalizers(code)
    return quote
        is_watched = WATCH[] !== nothing
        is_watched && GC.enable_finalizers(true)
        try
            $(esc(code))
        finally
            is_watched && GC.enable_finalizers(false)
        end
    end
end
