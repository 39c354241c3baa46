# Matrix multiplication on tensor cores. Run it with `tiletriton run examples/matmul.jl`.
import cuTile as ct

"The tile of the result for this block. Neighbouring blocks share operands, which stay in L2."
function grouped_position(rows, columns, group=Int32(8))
    band, place = divrem(ct.bid(1) - Int32(1), group * columns)
    column, row = divrem(place, min(rows - band * group, group))
    return band * group + row + Int32(1), column + Int32(1)
end

"`c = a * b`, summed in Float32, on a grid of `cld(M, tm) * cld(N, tn)` blocks."
function matmul(a, b, c, tm, tn, tk)
    i, j = grouped_position(ct.num_tiles(c, 1, (tm, tn)), ct.num_tiles(c, 2, (tm, tn)))
    total = zeros(Float32, tm, tn)
    for k in Int32(1):ct.num_tiles(a, 2, (tm, tk))
        left = ct.load(a, (i, k), (tm, tk); padding_mode=ct.PaddingMode.Zero)
        right = ct.load(b, (k, j), (tk, tn); padding_mode=ct.PaddingMode.Zero)
        total = muladd(left, right, total)
    end
    ct.store(c, (i, j), convert(ct.Tile{eltype(c)}, total))
    return
end

if abspath(PROGRAM_FILE) == @__FILE__
    using TileTriton

    a, b = randn(Float16, 200, 136), randn(Float16, 136, 264)
    c = TritonArray{Float16}(undef, 200, 264)
    tiles = ct.Constant.((128, 128, 64))
    launch!(matmul, prod(cld.(size(c), 128)), TritonArray(a), TritonArray(b), c, tiles...)
    @assert Array(c) ≈ Float32.(a) * Float32.(b)
    println("matmul: right")
end
