# Interrupts a watched call while it computes.
#
# A finalizer then runs Python's handlers. Julia holds finalizers back during inference and under any
# lock, which is also where an exception would do harm. A finalizer can't throw, but the collection
# that runs it ends with callbacks, and that is a place where Julia throws its own interrupts: in an
# allocation. Julia does not promise that a callback may throw.

const HAS_SENTINEL = Ref(false)

"Inlined, it would leave the object in a slot of the caller's frame, and so alive."
@noinline function watch_collections()
    HAS_SENTINEL[] || finalizer(after_collection, Ref(0))
    HAS_SENTINEL[] = true
    return
end

function after_collection(_)
    HAS_SENTINEL[] = false
    WATCH[] === nothing && return
    watch_collections()
    (watch = due_watch()) === nothing && return
    if may_throw()
        call_back_from_collection(true)
    elseif (watch.retries -= 1) >= 0
        hasten_collection()
    end
    return
end

"Garbage that the collector counts, and whose pages are never touched."
hasten_collection() = @ccall jl_alloc_string((1 << 29)::Csize_t)::Any

function may_throw()
    task = current_task()
    # A task that is done runs the scheduler, and nothing would catch the exception.
    (istaskdone(task) || task === WATCHER[] || is_sigint_disabled()) && return false
    # A finalizer that was held back runs later, with no collection going on.
    callers = exported_callers()
    return "ijl_gc_collect" in callers && "jl_type_infer" ∉ callers
end

function is_sigint_disabled()
    try
        reenable_sigint(Returns(true))
    catch
        false
    end
end

function exported_callers()
    names, place = String[], Ref{NTuple{4,Cstring}}()
    for address in backtrace()
        address isa Ptr && !iszero(@ccall dladdr(address::Ptr{Cvoid}, place::Ptr{Cvoid})::Cint) || continue
        _, _, name, _ = place[]
        name == C_NULL || push!(names, unsafe_string(name))
    end
    return names
end

"Julia is going through its list of callbacks, so one that has left the list must not return."
function interrupt_allocation(::Cint)
    # Another finalizer has caused a collection within ours.
    GC.in_finalizer() && return
    call_back_from_collection(false)
    watch = WATCH[]
    watch !== nothing && watch.task === current_task() && (watch.is_due = false)
    throw(InterruptException())
end

const CALLBACK = Ref(C_NULL)

function call_back_from_collection(on::Bool)
    # Each copy of this line that Julia compiles gives another address.
    CALLBACK[] == C_NULL && (CALLBACK[] = @cfunction(interrupt_allocation, Cvoid, (Cint,)))
    @ccall jl_gc_set_cb_post_gc(CALLBACK[]::Ptr{Cvoid}, on::Cint)::Cvoid
end
