# Compiles typical kernels, so that the user's find cuTile's compiler ready.

"""
Call `work(f, types, options)` on each launch. Some are refused on purpose, and with other releases of
cuTile's dependencies more may be. That must not keep this package from loading.
"""
function each_launch(work, launches)
    for (f, types) in launches
        # The bytecode writer specializes on which hints are given.
        values = f in (Workload.elementwise, Workload.copying) ? (nothing, 4) : (nothing,)
        for occupancy in values, num_ctas in values, num_worker_warps in values
            hints = Dict{Symbol,Any}(pairs((; occupancy, num_ctas, num_worker_warps)))
            try
                work(f, types, codegen_options(v"10.0", hints))
            catch error
                error isa InterruptException && rethrow()
                sprint(showerror, error)  # Compiles the report of such an error.
            end
        end
    end
end

@setup_workload begin
    array(dtype, rank) = ("array", dtype, false, 16, true, ntuple(_ -> 0, rank), ntuple(_ -> 16, rank), false)
    constant = ("constant", ("number", "int64", pybytes(collect(reinterpret(UInt8, [64])))))
    vector, matrix, halves = array("float32", 1), array("float32", 2), array("float16", 2)

    @compile_workload begin
        precompile_compiler()
        each_launch([Workload.regions => Any[dense_type(Int32, 1)]]) do f, types, _
            precompile_replacements(f, Tuple{types...}, Workload.ELEMENT_TYPES)
        end
        aligned(alignment) = (T, N) -> dense_type(T, N; alignment)
        natively(f, types, options) = compile(f, types, options, Base.get_world_counter())
        each_launch(natively, Workload.launches(aligned(128), Float32, 32))
        each_launch(natively, Workload.usual_launches(aligned(128), Float16, 128))
        # Interpreted methods call what compiled ones inline, and new types make them run.
        each_launch(compile, Workload.launches(aligned(64), Float32, 16))
        each_launch(compile, Workload.usual_launches(aligned(32), ct.BFloat16, 8))
        each_launch(compile, Workload.typed_launches(aligned(64), 16))
        each_launch(compile, Workload.refused_launches(aligned(64)))

        functions = python_interface()
        for (f, descriptions) in Any[
            (Workload.elementwise, (vector, vector, ("scalar", "float32"), constant)),
            (Workload.reduction, (matrix, matrix, constant)),
            (Workload.product, (halves, halves, halves, constant, constant, constant)),
        ]
            wrapper = pyjl(f)
            functions["location"](wrapper)
            functions["flatten"](wrapper)
            functions["bytecode"](wrapper, descriptions, 90)
        end
        values = convert_all(kernel_argument, (zeros(Float32, 16), zeros(Float32, 4, 4), 1f0, 1, ct.Constant(1)))
        pack(values), examples(types_of(values)), layout(types_of(values))

        # These would import the Python package, so they are only compiled.
        Options = Dict{Symbol,Any}
        precompile(run, (Any, Any, Vector{Any}, Any, Bool, Options))
        precompile(shim_launch, (Any, Any, Tuple, Options))
        precompile(shim_kernel, (Any, Any, Options))
        precompile(described_kernel, (Any, Any, Options))
        precompile(python_include, (Py,))
        precompile(python_explain, (Py,))
        precompile(allocate, (Int, Nothing))
        precompile(python, (String, Vararg{Any}))
        precompile(install_shim!, ())

        if KNOWN_RELEASE
            keep_inference(CACHE_OWNER)
            keep_code()
        end
    end
    empty!(NUMBERED_TYPES)
    empty!(TYPE_NUMBERS)
    HEAP_SETTLED[] = false
end
