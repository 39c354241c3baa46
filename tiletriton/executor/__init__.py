"""The CPU executor: runs the emitted TTIR with NumPy, a tile at a time, and checks it strictly."""

#: As tensor cores do, a dot of 16-bit floats adds along K in fixed steps, whatever its tiles are.
SUM_STEP = 32
