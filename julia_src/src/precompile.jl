# Compiles typical kernels, so that the user's find cuTile's compiler ready.

"""
Call `work(f, types, job)` on each launch. Some are refused on purpose, and with other releases of
cuTile's dependencies more may be. That must not keep this package from loading.
"""
function each_launch(work, launches)
    for (f, types) in launches
        # The bytecode writer specializes on which hints are given.
        values = LARGE_WORKLOAD && f in (Workload.elementwise, Workload.copying) ? (nothing, 4) : (nothing,)
        for occupancy in values, num_ctas in values, num_worker_warps in values
            hints = Dict{Symbol,Any}(pairs((; occupancy, num_ctas, num_worker_warps)))
            try
                work(f, types, Job(codegen_options(v"10.0", hints), false))
            catch error
                error isa InterruptException && rethrow()
                sprint(showerror, error)  # Compiles the report of such an error.
            end
        end
    end
end

aligned(alignment::Int) = (T, N) -> dense_type(T, N; alignment)

"Without the interpreter, so that there is machine code to keep."
natively(@nospecialize(f), types, job) = translate_in(Base.get_world_counter(), f, types, job)

function large_workload()
    @static if INTERNALS
        precompile_compiler()
        each_launch([Workload.regions => Any[dense_type(Int32, 1)]]) do f, types, _
            precompile_replacements(f, Tuple{types...}, Workload.ELEMENT_TYPES)
        end
    end
    each_launch(natively, Workload.launches(aligned(128), Float32, 32))
    each_launch(natively, Workload.usual_launches(aligned(128), Float16, 128))
    # Interpreted methods call what compiled ones inline, and new types make them run.
    each_launch(translate, Workload.launches(aligned(64), Float32, 16))
    each_launch(translate, Workload.usual_launches(aligned(32), ct.BFloat16, 8))
    each_launch(translate, Workload.typed_launches(aligned(64), 16))
    each_launch(translate, Workload.refused_launches(aligned(64)))
end

"Go through what Python calls."
function frontend_workload()
    vector = ("array", "float32", false, 16, true, (0,), (16,), false)
    constant = ("constant", ("number", "int64", pybytes(collect(reinterpret(UInt8, [64])))))
    functions, wrapper = python_interface(), pyjl(Workload.elementwise)
    for name in ("location", "parameters", "flatten")
        functions[name](wrapper)
    end
    functions["world"]()
    Py(TileTriton).seval("python_interface()")
    Py(Workload).elementwise
    functions["bytecode"](pylist(), wrapper, (vector, vector, ("scalar", "float32"), constant), 90, false)
    precompile(python_include, (Py, Py))
    precompile(watching, (Function, Py))
    precompile(interrupt_waits, ())
    @static INTERNALS && precompile(after_collection, (Base.RefValue{Int},))
    return
end

"Go through a launch from Julia, with a built-in function in the place of the Python package."
function launch_workload()
    values = convert_all(kernel_argument, (Workload.copying, zeros(Float32, 16), zeros(Float32, 4, 4), 1f0, 1))
    types = types_of(values)
    check_arguments(values[1], types)
    words, options = pack(values), python_options(Dict{Symbol,Any}(:num_warps => 4))
    task_stream(words, address_positions(types))
    for argument in Any[words, examples(types), layout(types), labels(values[1], types), options, UInt8[0],
                        1, (1, 1), (1, 1, 1), UInt32(1), UInt(1), nothing, true]
        call(pyimport("builtins"), "repr", (argument,))
    end
    imports!(String[], @__FILE__)

    Options = Dict{Symbol,Any}
    precompile(run, (Any, Any, Vector{Any}, Any, Bool, Options))
    precompile(shim_launch, (Any, Any, Tuple, Options))
    precompile(shim_kernel, (Any, Any, Options))
    precompile(described_kernel, (Any, Any, Options))
    precompile(allocate, (Int, Nothing))
    precompile(python, (Function, String, Vararg{Any}))
    precompile(Tuple{HostCall})
    for read in (ignore, integer, read_output, read_allocation, compute_capability)
        precompile(read, (Py,))
    end
    precompile(install_shim!, ())
    precompile(prepare_script, (String, String))
    return
end

@setup_workload begin
    @compile_workload begin
        LARGE_WORKLOAD ? large_workload() : each_launch(natively, Workload.small_launches(aligned(128)))
        frontend_workload()
        launch_workload()
        @static if INTERNALS
            keep_inference(cache_owner(0))
            keep_code()
        end
    end
    foreach(empty!, (NUMBERED_TYPES, TYPE_NUMBERS, UNTRACKED))
end
