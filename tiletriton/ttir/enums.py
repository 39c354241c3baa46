"""The cases of TTIR's enumerations, in the order of their numbers."""

INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)
#: `tt.atomic_rmw` counts these from 1.
ATOMIC_UPDATES = ("and", "or", "xor", "add", "addf", "max", "min", "umax", "umin", "xchg")
#: The formats of the factors of `tt.dot_scaled`.
SCALED_FORMATS = ("f8E4M3FN", "f8E5M2", "f6E2M3FN", "f6E3M2FN", "f4E2M1FN")
