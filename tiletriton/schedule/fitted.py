"""The constants of the cost model."""

# Registers

#: Of a thread in any kernel, and for each word of the three kinds in `RegisterPressure`.
SPARE, HELD, LIVE, LOADING = 20.0, 0.85, 0.1, 0.7
#: The same in a kernel with dots, and for each operand of a dot that uses no matrix unit.
DOT_SPARE, DOT_LIVE, FMA_OPERANDS = 30.0, 0.65, 0.6
#: The instructions that a spilled register costs in each iteration.
SPILL = 6.0

# Cycles

#: Until a load's first bytes arrive from DRAM, and from L2.
MEMORY_LATENCY, CACHE_LATENCY = 1000.0, 350.0
#: From one instruction of a warp to its next.
ISSUE = 2.5
#: Of one step of a reduction within a warp, and of a barrier with each of its warps.
SHUFFLE, BARRIER, BARRIER_WARP = 25.0, 30.0, 2.0
#: To start a block, and to end it.
BLOCK = 700.0
#: The share of a block's time in which the last ones run with the card part empty.
TAIL = 0.5

# Rates

#: The bytes that reach one multiprocessor in a cycle, and the share of DRAM's rate that is had.
CACHE_RATE, MEMORY_SHARE = 48.0, 0.9
#: The instructions of a warp whatever it does: in all, in each iteration, and for each access.
WARP, ITERATION, ACCESS = 20.0, 8.0, 4.0
#: The norms in which the times of the resources add up, and those of a pipelined iteration's work
#: and loads. Infinity would be perfect overlap.
OVERLAP, PACE = 3.0, 4.0
