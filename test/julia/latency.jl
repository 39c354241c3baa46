# The front-end time of the kernels of the installed cuTile.jl's examples, or of its tests:
#
#     julia test/julia/latency.jl [runs]
#     julia test/julia/latency.jl tests
#
# The examples run once, to learn their kernels' argument types. Then each kernel gets new processes,
# in which it is the first kernel, or the second after a vector add.
# A file of tests gets one new process, in which its kernels follow a vector add.

include("../cutile_suite.jl")

function load(file)
    namespace = Core.eval(Main, :(module $(gensym()) end))
    Base.include(namespace, file)
    return namespace
end

cpu_seconds() = (@ccall clock()::Clong) / 1e6

"The CPU time of a kernel, and how much of it was Julia's garbage collector."
function seconds(@nospecialize(f), @nospecialize(signature))
    types = Any[signature.parameters...]
    options = TileTriton.codegen_options(v"9.0", Dict{Symbol,Any}())
    start, collected = cpu_seconds(), Base.gc_time_ns()
    TileTriton.compile(f, types, options)
    return cpu_seconds() - start, (Base.gc_time_ns() - collected) / 1e9
end

"A kernel as text is a file, a name and a tuple type."
seconds((file, name, signature)) =
    seconds(invokelatest(getglobal, load(file), Symbol(name)), eval(Meta.parse(signature)))

const VADD = let vector = TileTriton.dense_type(Float32, 1)
    signature = Tuple{vector,vector,vector,typeof(cuTile.Constant(1024))}
    [abspath(@__DIR__, "../../examples/vadd.jl"), "vadd", repr(signature)]
end

"Run a file of tests, and print the time of each kernel that cuTile takes."
function measure_tests(name)
    seconds(VADD)
    times, world = IdDict{Any,NTuple{2,Float64}}(), Base.get_world_counter()
    # Not cuTile's `compile_hook`, which the tests of its `@device_code_*` macros clear.
    @eval function TileTriton.announce(@nospecialize(f), types::Vector{Any})
        key = Tuple{typeof(f),types...}
        haskey($times, key) || ($times[key] = seconds(f, Tuple{types...}))
        return Base.invoke_in_world($world, TileTriton.announce, f, types)
    end
    redirect_stdout(() -> invokelatest(run_file, name, "cpu", ""), devnull)
    foreach(report, values(times))
end

report(times) = println(join(times, " "))

function in_new_process(arguments)
    command = `$(Base.julia_cmd()) --project=$(Base.active_project()) $(@__FILE__) $arguments`
    return [parse.(Float64, split(line)) for line in readlines(command)]
end

function summary_of(times)
    totals = sort!(first.(times))
    figures = totals[cld(end, 2)], last(totals), maximum(((total, gc),) -> total - gc, times)
    return rpad(join(round.(figures; digits=2), ", "), 19)
end

"Each kernel that an example launches, with the types of its first launch."
function kernels_of(file)
    kernels = Vector{String}[]
    cuTile.compile_hook[] = (f, signature) -> push!(kernels, [file, string(nameof(f)), repr(signature)])
    redirect_stdout(() -> Core.eval(load(file), :(main())), devnull)
    return unique(kernel -> kernel[2], kernels)
end

function report_examples(runs=5)
    last_of(kernels) = summary_of([last(in_new_process(["kernels"; kernels])) for _ in 1:runs])
    for name in filter(is_example, files()), kernel in kernels_of(folder_of(name) * ".jl")
        println(rpad(kernel[2], 32), "first ", last_of(kernel), "second ", last_of([VADD; kernel]))
    end
end

function report_tests()
    row(name, times) = println(rpad(name, 32), summary_of(times), length(times), " kernels")
    everything = Vector{Float64}[]
    for name in filter(!is_example, files())
        times = in_new_process(["file", name])
        row(name, times)
        append!(everything, times)
    end
    row("all", everything)
end

if get(ARGS, 1, "") == "kernels"
    foreach(report ∘ seconds, Iterators.partition(ARGS[2:end], 3))
elseif get(ARGS, 1, "") == "file"
    measure_tests(ARGS[2])
else
    println("Seconds of CPU time: median, maximum, maximum without garbage collection")
    ARGS == ["tests"] ? report_tests() : report_examples(parse.(Int, ARGS)...)
end
