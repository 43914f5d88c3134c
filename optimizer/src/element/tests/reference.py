"""Tabulates the `f64` functions with mpmath: `python reference.py [ROWS] > reference.txt`.

A line has a function's name, its operands, the nearest `f64` to its value, and the rest in ULP.
"""

# mypy: disable-error-code="import-untyped, import-not-found"

import math
import random
import sys
from collections.abc import Callable

from mpmath import mp, mpf

mp.prec = 160

NAMED_ALIKE = "exp expm1 log log1p log10 sin cos tan asin acos atan sinh cosh tanh"
UNARY: dict[str, Callable[[mpf], mpf]] = {
    name: getattr(mp, name) for name in f"{NAMED_ALIKE} asinh acosh atanh erf erfc".split()
} | {"log2": lambda x: mp.log(x, 2), "rsqrt": lambda x: 1 / mp.sqrt(x)}
BINARY: dict[str, Callable[[mpf, mpf], mpf]] = {
    "pow": mp.power,
    "hypot": mp.hypot,
    "atan2": mp.atan2,
}

# Of all `f64`, the nearest to a multiple of a right angle.
HARDEST_ANGLE = math.ldexp(6381956970095103, 797)
SATURATING = {"exp", "expm1", "sinh", "cosh", "tanh", "erf", "erfc"}


def argument() -> float:
    """A number from the whole range, or from where functions change method or cancel."""
    magnitudes = [
        2 ** random.uniform(-1074, 1023),
        2 ** random.uniform(-6, 10),
        random.uniform(0, 2),
        random.uniform(700, 745),
        1 + random.uniform(-0.5, 0.5) * 2 ** random.uniform(-50, 0),
        round(2 ** random.uniform(0, 45)) * math.pi / 2,
    ]
    return random.choice([1, -1]) * random.choices(magnitudes, [2, 3, 3, 1, 1, 1])[0]


def operands(name: str) -> list[float]:
    first = argument()
    if name == "pow":
        return [abs(first), random.uniform(-1074, 1024) / (math.log2(abs(first)) or 1)]
    if name in SATURATING and abs(first) > 1000:
        return operands(name)
    return [first, argument()] if name in BINARY else [first]


def print_row(name: str, arguments: list[float]) -> bool:
    """Prints the line unless the value is complex or out of range, and says whether it did."""
    exact = (UNARY | BINARY)[name](*map(mpf, arguments))
    if not isinstance(exact, mpf) or not 0 < abs(nearest := float(exact)) < math.inf:
        return False
    print(name, *arguments, nearest, f"{float((exact - nearest) / math.ulp(nearest)):.2f}")
    return True


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 32
    random.seed(1)
    for name in UNARY | BINARY:
        if name in {"sin", "cos", "tan"}:
            print_row(name, [HARDEST_ANGLE])
        for _ in range(rows):
            while not print_row(name, operands(name)):
                pass


if __name__ == "__main__":
    main()
