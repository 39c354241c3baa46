# The softmax of each row, one row a block. Run it with `tiletriton run examples/softmax.jl`.
import cuTile as ct

"`tile` is a power of two, and at least the length of a row."
function softmax(x, y, tile)
    i = ct.bid(1)
    row = ct.load(x, (i, 1), (1, tile); padding_mode=ct.PaddingMode.NegInf)
    weights = exp.(row .- maximum(row; dims=2))
    ct.store(y, (i, 1), weights ./ sum(weights; dims=2))
    return
end

if abspath(PROGRAM_FILE) == @__FILE__
    using TileTriton

    x = randn(Float32, 37, 1000)
    y = TritonArray{Float32}(undef, size(x))
    launch!(softmax, size(x, 1), TritonArray(x), y, ct.Constant(nextpow(2, size(x, 2))))
    @assert Array(y) ≈ exp.(x) ./ sum(exp, x; dims=2)
    println("softmax: right")
end
