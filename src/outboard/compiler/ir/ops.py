"""The operations of the IR.

Each is pure and safe to evaluate on any input, so it may be moved, shared or dropped. Integers wrap.
"""

from dataclasses import dataclass

_BY_NAME: dict[str, "Opcode"] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Opcode:
    name: str
    arity: int
    cost: int = 1  # roughly, in additions
    symbol: str = ""  # in C, if it is an infix operator
    is_comparison: bool = False
    is_math: bool = False  # a function of the maths library
    is_lane_by_lane: bool = False  # no CPU has it for vectors
    mixes_types: bool = False
    mixes_widths: bool = False

    def __post_init__(self) -> None:
        _BY_NAME[self.name] = self

    def __repr__(self) -> str:
        return self.name


def named(name: str) -> Opcode:
    return _BY_NAME[name]


def _math(name: str, arity: int = 1, is_lane_by_lane: bool = False) -> Opcode:
    return Opcode(name, arity, cost=100, is_math=True, is_lane_by_lane=is_lane_by_lane)


# Numbers. `min` and `max` pass NaN on. A float `mul` is rounded before any sum takes it.
ADD, SUB, MUL = Opcode("add", 2, symbol="+"), Opcode("sub", 2, symbol="-"), Opcode("mul", 2, symbol="*")
NEG, ABS, MIN, MAX = Opcode("neg", 1), Opcode("abs", 1), Opcode("min", 2), Opcode("max", 2)
LT, LE = Opcode("lt", 2, symbol="<", is_comparison=True), Opcode("le", 2, symbol="<=", is_comparison=True)
EQ, NE = Opcode("eq", 2, symbol="==", is_comparison=True), Opcode("ne", 2, symbol="!=", is_comparison=True)
SELECT = Opcode("select", 3)
CAST, BITCAST = Opcode("cast", 1, mixes_types=True), Opcode("bitcast", 1, mixes_types=True)

# Floats.
FUSABLE_MUL = Opcode("fusable_mul", 2, symbol="*")  # a sum may take it unrounded
FMA = Opcode("fma", 3)  # a * b + c, rounded once
DIV, SQRT, COPYSIGN = Opcode("div", 2, cost=6, symbol="/"), Opcode("sqrt", 1, cost=6), Opcode("copysign", 2)
FLOOR, CEIL, TRUNC, RINT = (Opcode(name, 1) for name in ("floor", "ceil", "trunc", "rint"))
EXP, LOG, SIN, COS = map(_math, ("exp", "log", "sin", "cos"))
HYPOT, POW = _math("hypot", 2), _math("pow", 2)
FMOD, LDEXP = _math("fmod", 2), _math("ldexp", 2, is_lane_by_lane=True)
OTHER_MATH = (  # which the compiler knows only by name
    *map(_math, "exp2 expm1 log2 log10 log1p tan asin acos atan sinh cosh tanh asinh acosh atanh".split()),
    *map(_math, ("cbrt", "erf", "erfc")),
    *(_math(name, is_lane_by_lane=True) for name in ("gamma", "lgamma")),
    _math("atan2", 2),
    *(_math(name, 2, is_lane_by_lane=True) for name in ("remainder", "nextafter")),
)

# Integers and bools.
AND, OR, XOR = Opcode("and", 2, symbol="&"), Opcode("or", 2, symbol="|"), Opcode("xor", 2, symbol="^")
NOT = Opcode("not", 1)
SHL, SHR = Opcode("shl", 2, symbol="<<"), Opcode("shr", 2, symbol=">>")  # the count is in range
FLOOR_DIV, MOD = Opcode("floor_div", 2, cost=100), Opcode("mod", 2, cost=100)  # Python's, with 0 for a divisor of 0
QUOT = Opcode("quot", 2, cost=100, symbol="/", is_lane_by_lane=True)  # truncates; the divisor is never 0 or -1
REM = Opcode("rem", 2, cost=100, symbol="%", is_lane_by_lane=True)
WRAP = Opcode("wrap", 2)  # an index, plus the extent if it is negative
OFFSET = Opcode("offset", 2, symbol="+", mixes_types=True)  # a pointer plus bytes

# Only atomics have these.
EXCHANGE, CAS = Opcode("exchange", 2), Opcode("cas", 3)

# The CPU.
THREADS = Opcode("threads", 0)  # how many the launch may use
SPLAT = Opcode("splat", 1, mixes_types=True, mixes_widths=True)  # a scalar in every lane
LANE = Opcode("lane", 1, mixes_types=True, mixes_widths=True)  # the lane numbers, from its argument on
SLICE = Opcode("slice", 2, mixes_types=True, mixes_widths=True)  # `width` lanes, from its second argument on
CONCAT = Opcode("concat", 2, mixes_widths=True)
SWAP = Opcode("swap", 2, mixes_types=True, mixes_widths=True)  # lane k gets lane k ^ key
REVERSE = Opcode("reverse", 1)
ZIP = Opcode("zip", 3, mixes_types=True, mixes_widths=True)  # half 0 or 1 of a[0], b[0], a[1], b[1], ...
UNZIP = Opcode("unzip", 4, mixes_types=True, mixes_widths=True)  # a[j::2], then b[k::2]
ANY = Opcode("any", 1, mixes_types=True, mixes_widths=True)
FIRST = Opcode("first", 2, mixes_types=True, mixes_widths=True)  # a value from some lane of a mask
BITS = Opcode("bits", 1, mixes_types=True, mixes_widths=True)  # a mask as an integer
LOWEST_BIT, BIT_COUNT = Opcode("lowest_bit", 1), Opcode("bit_count", 1)
# Of a u64. Both count as cheap, so that they leave a loop even from a branch.
BIT_LENGTH = Opcode("bit_length", 1)
RECIPROCAL = Opcode("reciprocal", 1)  # the low 64 bits of 2^(64 + bit_length(d - 1)) // d + 1
LOW_PRODUCT = Opcode("low_product", 2)  # of the unsigned low halves of 64-bit lanes
NORMAL_LOG, NEAR_SIN, NEAR_COS = map(_math, ("normal_log", "near_sin", "near_cos"))  # for arguments known to be tame

# A GPU. `shared` points at the team's on-chip memory.
GEOMETRY = tuple(Opcode(name, 0) for name in ("thread", "team_size", "team", "team_count", "shared"))
THREAD, TEAM_SIZE, TEAM, TEAM_COUNT, SHARED = GEOMETRY
WARP_SIZE = Opcode("warp_size", 0)
