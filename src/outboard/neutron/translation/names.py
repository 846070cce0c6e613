"""What a name means in per-ray C, and which expressions are the same for every ray."""

from dataclasses import dataclass

from outboard.neutron.tracing.hooks import Scope
from outboard.neutron.translation.parser import Node, Untranslatable

_SAME_NAME = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"

# C's pure functions of numbers: how many arguments each takes, and its spelling.
FUNCTIONS = {
    **{name: (1, f"math.{name}({{}})") for name in f"{_SAME_NAME} erf erfc fabs".split()},
    **{name: (2, f"math.{name}({{}}, {{}})") for name in ("atan2", "pow", "hypot", "fmod", "copysign")},
    **{name: (1, f"float(np.{name}({{}}))") for name in ("floor", "ceil", "trunc", "rint")},
    **{name: (2, f"{name}({{}}, {{}})") for name in ("fmin", "fmax")},
    "nearbyint": (1, "float(np.rint({}))"),
    "round": (1, "rounded({})"),
    "lround": (1, "rounded({}) + 0.0"),
    "abs": (1, "math.fabs(whole({}))"),
    "labs": (1, "math.fabs(whole({}))"),
    "isnan": (1, "math.isnan({})"),
    "isinf": (1, "math.isinf({})"),
    "isfinite": (1, "math.isfinite({})"),
    "scalar_prod": (6, "{0} * {3} + {1} * {4} + {2} * {5}"),
}
_CONSTANT_CALLS = {*FUNCTIONS, "SQR", "MIN", "MAX", "SIGN", "strlen", "strcmp", "strncmp", "strcasecmp", "strstr"}
_CONSTANTS = set(
    "PI M_PI DEG2RAD RAD2DEG MIN2RAD RAD2MIN K2V Q2V AA2MS V2K V2Q MS2AA SE2V VS2E FWHM2RMS RMS2FWHM HBAR MNEUTRON "
    "GRAVITY NA NULL DBL_EPSILON FLT_EPSILON DBL_MAX FLT_MAX INFINITY".split()
)
_TYPES = {
    "double": "double",
    "MCNUM": "double",
    "float": "float",
    "": "int",
    "long": "int",
    "long long": "int",
    "short": "short",
    "char": "char",
}


@dataclass(frozen=True)
class Variable:
    """How to read a per-ray variable, and the statement that writes `{}` to it."""

    read: str
    write: str
    type: str = "double"


_RAY = {
    **{
        prefix + letter: Variable(f"ray.{field}.{letter}", f"ray = with_{field}(ray, {axis}, {{}})")
        for prefix, field in (("", "position"), ("v", "velocity"), ("s", "spin"))
        for axis, letter in enumerate("xyz")
    },
    "t": Variable("ray.time", "ray = ob.replace(ray, time={})"),
    "p": Variable("ray.p", "ray = ob.replace(ray, p={})"),
    "SCATTERED": Variable("ray.scattered", "ray = with_scattered(ray, {})", "int"),
}


def scalar_type(written: str) -> str:
    """double, float, int, short or char."""
    words = " ".join(word for word in written.split() if word not in ("const", "signed", "int"))
    if words not in _TYPES:
        raise Untranslatable(f"uses the type {written}")
    return _TYPES[words]


class Names:
    """In a WHEN, an instrument's parameter hides every other name. An EXTEND sees one only by INSTRUMENT_GETPAR."""

    def __init__(self, scope: Scope, is_when: bool) -> None:
        self.scope = scope
        self.is_when = is_when
        self.locals: list[dict[str, Variable]] = []

    def variable(self, tree: Node) -> Variable | None:
        """The per-ray variable that `tree` names, if it names one."""
        if tree.kind == "member" and tree.text.startswith("->") and tree.parts[0].text == "_particle":
            return self._field(tree.text[2:])
        if tree.kind != "name" or (self.is_when and tree.text in self.scope.parameters):
            return None
        declared = (level[tree.text] for level in reversed(self.locals) if tree.text in level)
        return self._field(tree.text) or next(declared, None)

    def _field(self, name: str) -> Variable | None:
        if name not in self.scope.variables:
            return _RAY.get(name)
        row, written = self.scope.variables[name]
        return Variable(f"ray.variable({row:d})", f"ray.set_variable({row:d}, {{}})", scalar_type(written))

    def is_constant(self, tree: Node) -> bool:
        if self.variable(tree) or tree.kind in ("assign", "after"):
            return False
        if tree.kind == "name":
            return self._is_constant_name(tree.text)
        if tree.kind == "call" and tree.text == "INSTRUMENT_GETPAR":
            return self._parameter_first(tree) is not None
        return (tree.kind != "call" or tree.text in _CONSTANT_CALLS) and all(map(self.is_constant, tree.parts))

    def _is_constant_name(self, name: str) -> bool:
        is_parameter = name in self.scope.parameters
        if is_parameter or name in self.scope.hidden:
            return is_parameter and self.is_when
        return name in self.scope.declared or name in _CONSTANTS

    def _parameter_first(self, call: Node) -> str | None:
        """The C of INSTRUMENT_GETPAR(a), and of INSTRUMENT_GETPAR(a == 0), which the macro happens to allow."""
        if len(call.parts) != 1:
            return None
        inner = call.parts[0]
        name = inner.parts[0] if inner.kind == "binary" and inner.parts[1].kind == "number" else inner
        if name.kind != "name" or name.text not in self.scope.parameters:
            return None
        value = f"INSTRUMENT_GETPAR({name.text})"
        return value if name is inner else f"({value} {inner.text} {inner.parts[1].text})"

    def c_text(self, tree: Node) -> str:
        """A constant expression as C, in brackets wherever an operator beside it could bind."""
        if tree.kind == "call" and tree.text == "INSTRUMENT_GETPAR":
            return str(self._parameter_first(tree))
        if tree.kind == "name" and tree.text in self.scope.parameters:
            return f"INSTRUMENT_GETPAR({tree.text})"
        parts = [self.c_text(part) for part in tree.parts]
        match tree.kind:
            case "unary":
                return f"({tree.text}{parts[0]})"
            case "cast":
                return f"(({tree.text}){parts[0]})"
            case "binary":
                return f"({parts[0]} {tree.text} {parts[1]})"
            case "choice":
                return f"({parts[0]} ? {parts[1]} : {parts[2]})"
            case "index":
                return f"{parts[0]}[{parts[1]}]"
            case "member":
                return parts[0] + tree.text
            case "call":
                return f"{tree.text}({', '.join(parts)})"
        return tree.text

    def why_unknown(self, tree: Node) -> Untranslatable:
        """For a name, an element or a member that is neither a per-ray variable nor a constant."""
        while tree.kind in ("index", "member"):
            if tree.kind == "index" and self.is_constant(tree.parts[0]):
                return Untranslatable(f"indexes `{self.c_text(tree.parts[0])[:40]}` by a value of the ray")
            tree = tree.parts[0]
        owner = "the component's own " * (tree.text in self.scope.hidden)
        return Untranslatable(f"uses {owner}`{tree.text[:40]}`")
