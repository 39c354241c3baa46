"The discrete Fourier transform by its definition, as the reference of cuTile.jl's FFT example."
module FFTW

function fft(signals::AbstractMatrix, dimension)
    dimension == 1 || throw(ArgumentError("only columns are transformed"))
    n = size(signals, 1)
    return [cispi(-2i * j / n) for i in 0:n-1, j in 0:n-1] * signals
end

end
