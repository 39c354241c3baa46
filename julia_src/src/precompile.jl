# Compiles a few typical kernels, so that the user's first one finds cuTile's compiler ready.

@setup_workload begin
    function elementwise(a, b, scale, tile)
        i = ct.bid(1)
        x = ct.load(a; index=i, shape=(tile,))
        ct.store(b, i, ct.load(a, i, (tile,)))
        ct.store(b; index=i, tile=ifelse.(x .> 0, x + x, x .* scale))
        positions = (i - Int32(1)) * Int32(tile) .+ ct.arange(tile)
        if i > 1
            ct.scatter(b, positions, ct.gather(a, positions))
        end
        return
    end

    function reduction(a, b, tile)
        i = ct.bid(1)
        x = ct.load(a; index=(i, 1), shape=(1, tile), padding_mode=ct.PaddingMode.NegInf)
        y = exp.(x .- maximum(x; dims=2))
        ct.store(b, (i, 1), y ./ sqrt.(sum(y; dims=2)))
        return
    end

    function product(a, b, c, m, n, k)
        i, j = fldmod1(ct.bid(1), min(cld(size(c, 2), Int32(n)), Int32(8)))
        i, j = divrem(i * j - Int32(1), size(c, 1))
        total = zeros(Float32, m, n)
        for step in Int32(1):ct.num_tiles(a, 2, (m, k))
            x = ct.load(a; index=(i, step), shape=(m, k), padding_mode=ct.PaddingMode.Zero)
            y = ct.load(b, (step, j), (k, n); padding_mode=ct.PaddingMode.Zero)
            total = muladd(x, y, total)
        end
        ct.store(c; index=(i, j), tile=convert(ct.Tile{eltype(c)}, total))
        return
    end

    array(dtype, rank) = ("array", dtype, false, 16, true, ntuple(_ -> 0, rank), ntuple(_ -> 16, rank), false)
    constant = ("constant", ("number", "int64", pybytes(collect(reinterpret(UInt8, [64])))))
    vector, matrix, halves = array("float32", 1), array("float32", 2), array("float16", 2)

    @compile_workload begin
        functions = python_interface()
        for (f, descriptions) in Any[
            (elementwise, (vector, vector, ("scalar", "float32"), constant)),
            (reduction, (matrix, matrix, constant)),
            (product, (halves, halves, halves, constant, constant, constant)),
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
    end
    empty!(NUMBERED_TYPES)
    empty!(TYPE_NUMBERS)
end
