# The front-end time of the kernels of the installed cuTile.jl's examples:
#
#     julia test/julia/latency.jl [runs]
#
# The examples run once, to learn their kernels' argument types. Then each kernel gets new processes,
# in which it is the first kernel, or the second after a vector add.

include("setup.jl")
pushfirst!(LOAD_PATH, joinpath(@__DIR__, "standins"))

using TileTriton
import cuTile

function load(file)
    namespace = Core.eval(Main, :(module $(gensym()) end))
    Base.include(namespace, file)
    return namespace
end

cpu_seconds() = (@ccall clock()::Clong) / 1e6

"Print the CPU time of the last kernel. Each is a file, a name and a tuple type, as text."
function measure(kernels)
    seconds = 0.0
    for (file, name, signature) in Iterators.partition(kernels, 3)
        f = invokelatest(getglobal, load(file), Symbol(name))
        types = Any[eval(Meta.parse(signature)).parameters...]
        options = TileTriton.codegen_options(v"9.0", Dict{Symbol,Any}())
        start = cpu_seconds()
        TileTriton.compile(f, types, options)
        seconds = cpu_seconds() - start
    end
    println(seconds)
end

"Each kernel that an example launches, with the types of its first launch."
function kernels_of(file)
    kernels = Vector{String}[]
    cuTile.compile_hook[] = (f, signature) -> push!(kernels, [file, string(nameof(f)), repr(signature)])
    redirect_stdout(() -> Core.eval(load(file), :(main())), devnull)
    return unique(kernel -> kernel[2], kernels)
end

function statistics(kernels, runs)
    command = `$(Base.julia_cmd()) --project=$(Base.active_project()) $(@__FILE__) measure $kernels`
    times = sort!([round(parse(Float64, readchomp(command)); digits=2) for _ in 1:runs])
    return rpad("$(times[cld(runs, 2)]) ($(last(times)))", 13)
end

function main(runs=5)
    install_shim!()
    vector = TileTriton.dense_type(Float32, 1)
    signature = Tuple{vector,vector,vector,typeof(cuTile.Constant(1024))}
    vadd = [abspath(@__DIR__, "../../examples/vadd.jl"), "vadd", repr(signature)]
    files = readdir(pkgdir(cuTile, "examples"); join=true)
    filter!(file -> endswith(file, ".jl") && basename(file) != "benchmarks.jl", files)
    println("Seconds of CPU time: median (maximum)")
    for file in files, kernel in invokelatest(kernels_of, file)
        println(rpad(kernel[2], 32), "first ", statistics(kernel, runs),
                "second ", statistics([vadd; kernel], runs))
    end
end

get(ARGS, 1, "") == "measure" ? measure(ARGS[2:end]) : main(parse.(Int, ARGS)...)
