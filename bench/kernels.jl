# Twins of kernels in kernels.py: the same arguments and shapes, and no assumption about layout.
import cuTile as ct

const ZERO = ct.PaddingMode.Zero
const BAND = Int32(8)

"This block's tile, going down bands of rows so that neighbours share their operands in L2."
function banded(rows, columns)
    band, within = divrem(ct.bid(1) - Int32(1), BAND * columns)
    column, row = divrem(within, min(rows - band * BAND, BAND))
    return band * BAND + row + Int32(1), column + Int32(1)
end

for_tensor_cores(tile) = eltype(tile) === Float32 ? convert(ct.Tile{ct.TFloat32}, tile) : tile

function matmul(a, b, c, tm, tn, tk)
    row, column = banded(ct.num_tiles(c, 1, (tm, tn)), ct.num_tiles(c, 2, (tm, tn)))
    total = zeros(Float32, tm, tn)
    for k in Int32(1):ct.num_tiles(a, 2, (tm, tk))
        left = ct.load(a, (row, k), (tm, tk); padding_mode=ZERO)
        right = ct.load(b, (k, column), (tk, tn); padding_mode=ZERO)
        total = muladd(for_tensor_cores(left), for_tensor_cores(right), total)
    end
    ct.store(c, (row, column), convert(ct.Tile{eltype(c)}, total))
    return
end

piece(array, row, chunk, tile) = ct.load(array, (row, chunk), (1, tile); padding_mode=ZERO)
as_row(tile) = reshape(tile, (1, length(tile)))

"The indices that make up tile `i` of a dimension."
indices(i, tile) = (i - Int32(1)) * Int32(tile) .+ ct.arange(tile)

function layernorm_forward(x, weight, bias, y, means, scales, eps, tile)
    row, width, chunks = ct.bid(1), size(x, 2), Int32(1):ct.num_tiles(x, 2, (1, tile))
    sums = zeros(Float32, 1, tile)
    for chunk in chunks
        sums += piece(x, row, chunk, tile)
    end
    mean = sum(sums; dims=2) ./ Float32(width)
    ct.store(means, row, reshape(mean, (1,)))

    squares = zeros(Float32, 1, tile)
    for chunk in chunks
        inside = as_row(indices(chunk, tile) .<= width)
        centred = ifelse.(inside, piece(x, row, chunk, tile) .- mean, 0f0)
        squares += centred .* centred
    end
    scale = 1f0 ./ sqrt.(sum(squares; dims=2) ./ Float32(width) .+ eps)
    ct.store(scales, row, reshape(scale, (1,)))

    for chunk in chunks
        gain = as_row(ct.load(weight, chunk, (tile,); padding_mode=ZERO))
        shift = as_row(ct.load(bias, chunk, (tile,); padding_mode=ZERO))
        normal = (piece(x, row, chunk, tile) .- mean) .* scale
        ct.store(y, (row, chunk), convert(ct.Tile{eltype(y)}, normal .* gain .+ shift))
    end
    return
end

"Causal attention over (batch, head, position, depth) arrays, with a running softmax."
function attention(q, k, v, out, scale, heads, depth, tm, tn)
    ct.@compiler_options occupancy=2
    block, first = ct.bid(1), Int32(1)
    batch, head = divrem(ct.bid(2) - first, Int32(heads)) .+ first
    scale *= Float32(log2(ℯ))
    queries = reshape(ct.load(q, (batch, head, block, first), (1, 1, tm, depth)), (tm, depth))
    positions = reshape(indices(block, tm), (tm, 1))
    top, weight, total = fill(-Inf32, (tm, 1)), zeros(Float32, tm, 1), zeros(Float32, tm, depth)
    diagonal = (block - first) * Int32(tm) ÷ Int32(tn)
    for j in first:cld(min(block * Int32(tm), size(k, 3)), Int32(tn))
        keys = ct.load(k, (batch, head, first, j), (1, 1, depth, tn); order=(1, 2, 4, 3))
        scores = muladd(queries, reshape(keys, (depth, tn)), zeros(Float32, tm, tn))
        if j > diagonal
            scores += ifelse.(positions .>= as_row(indices(j, tn)), 0f0, -Inf32)
        end
        new_top = max.(top, maximum(scores; dims=2) .* scale)
        exponents, change = scores .* scale .- new_top, top - new_top
        ct.@fpmode flush_to_zero=true begin
            powers, decay = exp2.(exponents), exp2.(change)
        end
        weight = weight .* decay .+ sum(powers; dims=2)
        values = ct.load(v, (batch, head, j, first), (1, 1, tn, depth); padding_mode=ZERO)
        halves = convert(ct.Tile{eltype(v)}, powers)
        total = muladd(halves, reshape(values, (tn, depth)), total .* decay)
        top = new_top
    end
    ct.@fpmode rounding_mode=ct.Rounding.Approx flush_to_zero=true begin
        total = total ./ weight
    end
    result = reshape(convert(ct.Tile{eltype(out)}, total), (1, 1, tm, depth))
    ct.store(out, (batch, head, block, first), result)
    return
end
