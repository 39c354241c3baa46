"""The constants of the cost model. docs/performance.md says how they were fitted."""

# Registers

#: Of a thread in any kernel, and for each word of the three kinds in `RegisterPressure`.
SPARE, HELD, LIVE, LOADING = 19.0, 0.92, 0.12, 0.63
#: The same in a kernel with dots, and for each operand of a dot that uses no matrix unit.
DOT_SPARE, DOT_LIVE, FMA_OPERANDS = 32.0, 0.69, 0.56
#: The instructions that a spilled register costs in each iteration.
SPILL = 6.6

# Cycles

#: Until a load's first bytes arrive from DRAM, and from L2.
MEMORY_LATENCY, CACHE_LATENCY = 840.0, 270.0
#: From one instruction of a warp to its next.
ISSUE = 1.7
#: Of one step of a reduction within a warp, and of a barrier with each of its warps.
SHUFFLE, BARRIER, BARRIER_WARP = 32.0, 24.0, 1.8
#: To start a block, and to end it.
BLOCK = 440.0
#: To fetch an instruction for the first time.
FETCH = 3.0
#: The share of a block's time in which the last ones run with the card part empty.
TAIL = 0.27

# Rates

#: The bytes that reach one multiprocessor in a cycle, and the share of DRAM's rate that is had.
CACHE_RATE, MEMORY_SHARE = 45.0, 0.9
#: The instructions of a warp whatever it does: in all, in each iteration, and for each access.
WARP, ITERATION, ACCESS = 15.0, 7.4, 3.4
#: Those that an access gains by way of shared memory, and the stages that it then leaves empty.
STAGING, UNFILLED = 8.8, 0.36
#: The norms in which times add up: those of the resources, and an iteration's with that of loads
#: into shared memory, and into registers. Infinity would be perfect overlap.
OVERLAP, PACE, AHEAD = 2.9, 3.9, 1.8

# Choice

#: The share of its registers that a cap may leave a thread.
SQUEEZE = 0.84
#: The share of the time that must be gained by each stage, by a cap, and by other warps than a
#: hint asks for, or than are usual.
STAGE_MARGIN, CAP_MARGIN, HINT_MARGIN, WARP_MARGIN = 0.005, 0.009, 0.04, 0.069
