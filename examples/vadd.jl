# Vector addition. Run it with `tiletriton run examples/vadd.jl`.
import cuTile as ct

function vadd(a, b, c, tile)
    i = ct.bid(1)
    ct.store(c, i, ct.load(a, i, (tile,)) + ct.load(b, i, (tile,)))
    return
end

if abspath(PROGRAM_FILE) == @__FILE__
    using TileTriton

    a, b = rand(Float32, 10_000), rand(Float32, 10_000)
    c = TritonArray{Float32}(undef, length(a))
    launch!(vadd, cld(length(c), 1024), TritonArray(a), TritonArray(b), c, ct.Constant(1024))
    @assert Array(c) == a + b
    println("vadd: right")
end
