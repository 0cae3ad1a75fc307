"""The ops of a flattened kernel, and the groups that evaluators treat alike."""

from enum import Enum


class Op(Enum):
    """The value is the MLIR name without its dialect, where there is one."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and ops are looked up often

    PARAM = "param"  # `attr` is its position
    CONST = "const"  # `attr` is its value
    OPAQUE = "opaque"  # a value that is not known; `attr` is the Reason
    PROGRAM_ID, NUM_PROGRAMS = "get_program_id", "get_num_programs"  # `attr` is the axis
    MAKE_RANGE = "make_range"  # `attr` is its start

    INDEX = "index"  # of a `for` loop; `attr` is the Loop
    ITERATION = "iteration"  # counts from 0, in closed forms only; `attr` is the Loop
    CARRIED, RESULT = "carried", "result"  # a variable in and after its loop; `attr` is the Carry

    BROADCAST, RESHAPE, SPLIT = "broadcast", "reshape", "split"
    PERMUTE = "permute"  # `attr[i]` is the result's axis for the operand's axis i

    ADDI, SUBI, MULI, MULHIUI, ABSI = "addi", "subi", "muli", "mulhiui", "absi"
    DIVSI, DIVUI, REMSI, REMUI = "divsi", "divui", "remsi", "remui"
    ANDI, ORI, XORI, SHLI, SHRSI, SHRUI = "andi", "ori", "xori", "shli", "shrsi", "shrui"
    MAXSI, MINSI, MAXUI, MINUI = "maxsi", "minsi", "maxui", "minui"
    CMPI, CMPF = "cmpi", "cmpf"  # `attr` is the predicate
    SELECT, ADDPTR = "select", "addptr"

    EXTSI, EXTUI, TRUNCI, BITCAST = "extsi", "extui", "trunci", "bitcast"
    PTR_TO_INT, INT_TO_PTR = "ptr_to_int", "int_to_ptr"
    SITOFP, UITOFP, FPTOSI, FPTOUI = "sitofp", "uitofp", "fptosi", "fptoui"
    EXTF, TRUNCF, FP_TO_FP = "extf", "truncf", "fp_to_fp"

    ADDF, SUBF, MULF, DIVF, REMF, NEGF = "addf", "subf", "mulf", "divf", "remf", "negf"
    MAXNUMF, MINNUMF, MAXIMUMF, MINIMUMF = "maxnumf", "minnumf", "maximumf", "minimumf"
    ABSF, CLAMPF, FLOOR, CEIL, FMA, ERF = "absf", "clampf", "floor", "ceil", "fma", "erf"
    EXP, EXP2, LOG, LOG2, SIN, COS = "exp", "exp2", "log", "log2", "sin", "cos"
    SQRT, RSQRT, PRECISE_SQRT, PRECISE_DIVF = "sqrt", "rsqrt", "precise_sqrt", "precise_divf"
    EXTERN = "extern_elementwise"  # a libdevice function; `attr` is its symbol

    GATHER, HISTOGRAM, DOT, DOT_SCALED = "gather", "histogram", "dot", "dot_scaled"
    REDUCE, SCAN = "reduce", "scan"  # `attr` is the Combiner
    OPERAND, PART = "operand", "part"  # a Combiner's parameter, and its result number `attr`

    LOAD, STORE, ATOMIC = "load", "store", "atomic"  # `attr` is the Access
    ASSERT, ASSUME = "assert", "assume"  # of a condition and a guard; `attr` is the loops around
    OTHER = "other"  # any other op that only computes; `attr` is its name


LOOP_VARIABLES = frozenset({Op.INDEX, Op.ITERATION, Op.CARRIED, Op.RESULT})
MOVES = frozenset({Op.BROADCAST, Op.PERMUTE, Op.RESHAPE, Op.SPLIT})
ADDITIONS = frozenset({Op.ADDI, Op.SUBI, Op.ADDPTR})
DIVISIONS = frozenset({Op.DIVSI, Op.DIVUI, Op.REMSI, Op.REMUI})
BITWISE = frozenset({Op.ANDI, Op.ORI, Op.XORI})
SHIFTS = frozenset({Op.SHLI, Op.SHRSI, Op.SHRUI})
EXTREMES = frozenset({Op.MAXSI, Op.MINSI, Op.MAXUI, Op.MINUI})
INTEGER_CASTS = frozenset({Op.EXTSI, Op.EXTUI, Op.TRUNCI, Op.BITCAST})
POINTER_CASTS = frozenset({Op.PTR_TO_INT, Op.INT_TO_PTR})
FLOAT_CASTS = frozenset({Op.EXTF, Op.TRUNCF, Op.FP_TO_FP})
FLOAT_EXTREMES = frozenset({Op.MAXNUMF, Op.MINNUMF, Op.MAXIMUMF, Op.MINIMUMF})
FLOAT_MATH = FLOAT_CASTS.union(
    FLOAT_EXTREMES,
    (Op.ADDF, Op.SUBF, Op.MULF, Op.DIVF, Op.REMF, Op.NEGF, Op.ABSF, Op.CLAMPF, Op.FLOOR, Op.CEIL),
    (Op.FMA, Op.ERF, Op.EXP, Op.EXP2, Op.LOG, Op.LOG2, Op.SIN, Op.COS, Op.SQRT, Op.RSQRT),
    (Op.PRECISE_SQRT, Op.PRECISE_DIVF, Op.EXTERN),
)
ON_FLOATS = FLOAT_MATH | {Op.CMPF, Op.SITOFP, Op.UITOFP, Op.FPTOSI, Op.FPTOUI}
COMBINING = frozenset({Op.REDUCE, Op.SCAN, Op.OPERAND, Op.PART})
ACROSS_LANES = COMBINING | {Op.GATHER, Op.HISTOGRAM, Op.DOT, Op.DOT_SCALED}
READS = frozenset({Op.LOAD, Op.ATOMIC})
EFFECTS = READS | {Op.STORE, Op.ASSERT, Op.ASSUME}
