"Ranges that no profiler sees, for cuTile.jl's examples."
module NVTX

macro range(name, code)
    return esc(code)
end

end
