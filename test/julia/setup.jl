# Lets any project that has cuTile.jl and PythonCall.jl load this checkout's TileTriton.
if Base.find_package("TileTriton") === nothing
    push!(LOAD_PATH, abspath(@__DIR__, "../../julia_src"))
end
