"""`--where`: a condition on a catalog's columns. Python parses it, and nothing of it is run."""

import ast
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lensfinder.errors import InputError
from lensfinder.io import columns

FAILS = "fails "
_MOST_CHARACTERS = 5000
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]+`|\w+|<>|[<>=!]=|&&|\|\||=""")
# As SQL and TOPCAT spell them.
_SPELLINGS = {"=": "==", "<>": "!=", "&&": " and ", "||": " or ", "true": "True", "false": "False"}
_SPELLINGS |= {word: word for word in ("and", "or", "not", "in")}
_COMPARISONS = {
    ast.Eq: "equal", ast.NotEq: "not_equal", ast.Lt: "less", ast.LtE: "less_equal",
    ast.Gt: "greater", ast.GtE: "greater_equal",
}  # fmt: skip
_ARITHMETIC = {
    ast.Add: "add_checked", ast.Sub: "subtract_checked", ast.Mult: "multiply_checked",
    ast.Div: "divide", ast.Pow: "power",
}  # fmt: skip
_BITS = {ast.BitAnd: ("bit_wise_and", "and_kleene"), ast.BitOr: ("bit_wise_or", "or_kleene")}
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "abs": pc.abs,
    "sqrt": lambda value: pc.sqrt(_real(value)),
    "log10": lambda value: pc.log10(_real(value)),
    "isnan": lambda value: pc.is_null(value, nan_is_null=True),
    "isfinite": lambda value: pc.is_finite(value).fill_null(False),
}
_ALLOWED = (
    "Use columns, numbers and 'text' with < <= == != >= > in, + - * / ** & |, and or not, and "
    f"{', '.join(_FUNCTIONS)}. Put an odd column name in `backquotes`."
)


@dataclass(frozen=True)
class Condition:
    """One of the conditions that `and` joins, by which rows are counted."""

    text: str
    node: ast.expr
    names: dict[str, str]
    """The column that each of its variables stands for, as the user spelt it."""

    @property
    def reason(self) -> str:
        return FAILS + self.text

    def holds(self, cells: Mapping[str, pa.Array], source: str, *, decimal_comma: bool) -> Any:
        """For each row. A comparison with a missing value holds neither way."""
        columns = {variable: cells[name] for variable, name in self.names.items()}
        try:
            result = _Evaluation(self, columns, source, decimal_comma).truth(self.node)
        except (pa.ArrowException, OverflowError, RecursionError) as error:
            raise InputError(f"{source}: cannot work out {self.text!r} ({error}).") from error
        return result.fill_null(False).to_numpy(zero_copy_only=False)


def parse_where(where: str | None) -> list[Condition]:
    if not where:
        return []
    quoted: dict[str, str] = {}

    def respelt(token: re.Match[str]) -> str:
        if token[0].startswith("`"):
            quoted[variable := f"_quoted_{len(quoted)}_"] = token[0]
            return variable
        return _SPELLINGS.get(token[0].lower(), token[0])

    try:
        if len(where) > _MOST_CHARACTERS:
            raise ValueError(f"it is longer than {_MOST_CHARACTERS:,} characters")
        tree = ast.parse(f"({_TOKEN.sub(respelt, where)}\n)", mode="eval").body
        return [_condition(node, quoted) for node in _conjuncts(tree)]
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(f"--where {where[:200]!r} cannot be read: {cause}. {_ALLOWED}") from error


def _conjuncts(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return [part for value in node.values for part in _conjuncts(value)]
    return [node]


def _condition(node: ast.expr, quoted: dict[str, str]) -> Condition:
    text = re.sub(r"_quoted_\d+_", lambda found: quoted.get(found[0], found[0]), ast.unparse(node))
    called = [part.func for part in ast.walk(node) if isinstance(part, ast.Call)]
    variables = [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and n not in called]
    condition = Condition(text, node, {v: quoted.get(v, v).strip("`") for v in variables})
    # A trial on no rows finds whatever is not allowed, before any file is read.
    no_rows = dict.fromkeys(condition.names.values(), pa.array([], pa.int64()))
    condition.holds(no_rows, "--where", decimal_comma=False)
    return condition


@dataclass(frozen=True)
class _Evaluation:
    condition: Condition
    cells: Mapping[str, pa.Array]
    source: str
    decimal_comma: bool

    def truth(self, node: ast.expr) -> Any:
        value = self.value(node)
        if not isinstance(value, pa.Array):
            raise ValueError(f"{ast.unparse(node)} names no column")
        return value if value.type == pa.bool_() else _call("not_equal", value, pa.scalar(0))

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=bool() | int() | float() as number):
                return pa.scalar(number + 0)
            case ast.Name(id=variable):
                return self._numbers(variable)
            case ast.BoolOp(op=op, values=parts):
                join = pc.and_kleene if isinstance(op, ast.And) else pc.or_kleene
                return reduce(join, map(self.truth, parts))
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
                return pc.invert(self.truth(operand))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as op, operand=operand):
                sign = pa.scalar(-1 if isinstance(op, ast.USub) else 1)
                return _call("multiply_checked", self.value(operand), sign)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                a, b = self.value(left), self.value(right)
                a = _real(a) if isinstance(op, ast.Div | ast.Pow) else a
                return _call(_ARITHMETIC[type(op)], a, b)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _BITS:
                pair, (of_bits, of_truths) = [self.value(left), self.value(right)], _BITS[type(op)]
                if any(side.type == pa.bool_() for side in pair):
                    return pc.call_function(of_truths, [self.truth(left), self.truth(right)])
                return pc.call_function(of_bits, [side.cast(pa.int64()) for side in pair])
            case ast.Compare(left=left, ops=ops, comparators=others):
                if any(type(getattr(middle, "op", None)) in _BITS for middle in others[:-1]):
                    raise ValueError("& and | need brackets around each comparison")
                steps = zip(ops, pairwise([left, *others]), strict=True)
                return reduce(pc.and_kleene, (self._compared(op, *pair) for op, pair in steps))
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if (
                name in _FUNCTIONS
            ):
                return _FUNCTIONS[name](self.value(argument))
        raise ValueError(f"{ast.unparse(node)} is not allowed here")

    def _compared(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Any:
        if isinstance(op, ast.In | ast.NotIn):
            listed = getattr(right, "elts", [right] if isinstance(right, ast.Constant) else None)
            if not listed:
                raise ValueError("`in` needs a list, as in type in ('DEV', 'SER')")
            found = reduce(pc.or_kleene, (self._compared(ast.Eq(), left, one) for one in listed))
            return found if isinstance(op, ast.In) else pc.invert(found)
        if type(op) not in _COMPARISONS:
            raise ValueError("`is` is not allowed; isnan(column) finds missing values")
        as_text = any(isinstance(getattr(side, "value", None), str) for side in (left, right))
        return _call(
            _COMPARISONS[type(op)], *map(self._text if as_text else self.value, (left, right))
        )

    def _text(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=str() as text):
                return pa.scalar(text)
            case ast.Name(id=variable):
                return pc.utf8_trim_whitespace(self.cells[variable].cast(pa.string()))
        raise ValueError(f"{ast.unparse(node)} cannot be compared with text")

    def _numbers(self, variable: str) -> pa.Array:
        cells = self.cells[variable]
        if pa.types.is_floating(cells.type):
            return cells
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.int64())
        where = f"{self.source}: the column {self.condition.names[variable]!r}"
        with suppress(InputError):
            return pa.array(
                columns.as_floats(cells, where, decimal_comma=self.decimal_comma), from_pandas=True
            )
        values = columns.as_truths(
            cells, where, decimal_comma=self.decimal_comma, expected="a number"
        )
        return pa.array(values, from_pandas=True)


def _real(value: Any) -> Any:
    return value if pa.types.is_floating(value.type) else value.cast(pa.float64(), safe=False)


def _call(function: str, *pair: Any) -> Any:
    """As in NumPy, a number takes the precision of its column: in float32, 0.2 > 0.2 is false."""
    sides = [side.cast(pa.int64()) if side.type == pa.bool_() else side for side in pair]
    if any(pa.types.is_floating(side.type) for side in sides):
        single = all(side.type == pa.float32() for side in sides if isinstance(side, pa.Array))
        single &= any(isinstance(side, pa.Array) for side in sides)
        sides = [side.cast(pa.float32() if single else pa.float64(), safe=False) for side in sides]
        sides = [pc.if_else(pc.is_nan(side), None, side) for side in sides]
    return pc.call_function(function, sides)
