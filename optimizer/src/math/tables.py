"""Fits the math functions' polynomials: `python tables.py | rustfmt > tables.rs`.

Each polynomial is the shortest whose error, relative to the function that it serves, is within
the tolerance of its precision. Remez's exchange finds it on a grid.
"""

# mypy: disable-error-code="import-untyped, import-not-found"

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, groupby

from mpmath import mp, mpf

mp.prec = 200

GRID_POINTS = 400
# The bits of the register, and of the fit's accuracy.
PRECISIONS = {"narrow": (24, 16.0), "single": (24, 25.0), "double": (53, 54.3)}

# For an argument: the polynomial's variable, its ideal value, and the weight of an error in it.
Sample = tuple[mpf, mpf, mpf]


@dataclass
class Polynomial:
    """What to approximate, for arguments from `start` to `end`."""

    name: str
    doc: str
    sample: Callable[[mpf], Sample]
    start: float
    end: float
    double_end: float | None = None
    # Whether an exponential magnifies the error by up to the format's exponent range.
    magnified: bool = False


def odd(name: str, function: Callable[[mpf], mpf], end: float) -> Polynomial:
    def sample(x: mpf) -> Sample:
        return x * x, (function(x) - x) / x**3, x**3 / function(x)

    return Polynomial(name.upper(), f"`{name}(x) = x + x^3 P(x^2)`", sample, 0, end)


def near_identity(function: Callable[[mpf], mpf]) -> Callable[[mpf], Sample]:
    return lambda x: (x, (function(x) - x) / x**2, abs(x**2 / function(x)))


def log_tail(x: mpf) -> Sample:
    return x * x, (2 * mp.atanh(x / 2) - x - x**3 / 12) / x**5, x**4


def cosine(x: mpf) -> Sample:
    return x * x, (mp.cos(x) - 1) / x**2, x**2 / mp.cos(x)


def erf(x: mpf) -> Sample:
    return x * x, mp.erf(x) / x - 1, x / mp.erf(x)


def erf_tail(x: mpf) -> Sample:
    return x, mp.log(mp.erfc(x), 2), mp.ln2 * mp.erfc(x) / mp.erf(x)


def erfc(x: mpf) -> Sample:
    flattened = (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)
    return x / (x + 2) - 0.5, flattened - 1, 1 / flattened


ERF_SPLIT = 0.875
POLYNOMIALS = [
    Polynomial("EXPM1", "`expm1(x) = x + x^2 P(x)`", near_identity(mp.expm1), -0.347, 0.347),
    Polynomial("LOG1P", "`log1p(x) = x + x^2 P(x)`", near_identity(mp.log1p), -0.293, 0.415),
    Polynomial(
        "LOG_TAIL",
        "`2 atanh(x / 2) = x + x^3 / 12 + x^5 P(x^2)`",
        log_tail,
        0,
        0.344,
        None,
        True,
    ),
    odd("sin", mp.sin, 0.8),
    Polynomial("COS", "`cos(x) = 1 + x^2 P(x^2)`", cosine, 0, 0.8),
    odd("tan", mp.tan, 0.8),
    odd("asin", mp.asin, 0.5625),
    odd("atan", mp.atan, 1.0),
    odd("tanh", mp.tanh, 0.625),
    Polynomial("ERF", "`erf(x) = x + x P(x^2)`", erf, 0, ERF_SPLIT),
    Polynomial("ERF_TAIL", "`erf(x) = 1 - 2^P(x)`", erf_tail, ERF_SPLIT, 4.0, 6.0),
    Polynomial(
        "ERFC",
        "`(1 + 2x) exp(x^2) erfc(x) = 1 + P(x / (x + 2) - 1/2)`",
        erfc,
        0,
        10.125,
        27.5,
    ),
]

CONSTANTS = [
    ("LN_2", "`log(2)`", mp.log(2)),
    ("LOG2_E", "`1 / log(2)`", 1 / mp.log(2)),
    ("LOG10_2", "`log10(2)`", mp.log10(2)),
    ("HALF_PI", "`pi / 2`", mp.pi / 2),
    ("TWELFTH", "`1 / 12`", mpf(1) / 12),
]


def remez(samples: list[Sample], terms: int) -> tuple[list[mpf], mpf]:
    """The minimax coefficients, lowest first, and their greatest weighted error."""
    nodes = [(2 * i + 1) * len(samples) // (2 * terms + 2) for i in range(terms + 1)]
    while True:
        chosen = [samples[node] for node in nodes]
        rows = [
            [x**power for power in range(terms)] + [(-1) ** i / weight]
            for i, (x, _, weight) in enumerate(chosen)
        ]
        *coefficients, level = mp.lu_solve(rows, [ideal for _, ideal, _ in chosen])
        errors = [(mp.polyval(coefficients[::-1], x) - ideal) * w for x, ideal, w in samples]
        sizes = [abs(error) for error in errors]
        if max(sizes) <= 1.001 * abs(level):
            return coefficients, max(sizes)
        large = [i for i, size in enumerate(sizes) if size >= 0.999 * abs(level)]
        signs = [error > 0 for error in errors]
        nodes = [max(run, key=sizes.__getitem__) for _, run in groupby(large, signs.__getitem__)]
        while len(nodes) > terms + 1:
            nodes.pop(0 if sizes[nodes[0]] < sizes[nodes[-1]] else -1)


def rounded(value: mpf, bits: int) -> mpf:
    with mp.workprec(bits):
        return +value


def literals(values: list[mpf], bits: int) -> str:
    digits = 9 if bits == 24 else 17
    return ", ".join(repr(float(f"{float(rounded(v, bits)):.{digits}g}")) for v in values)


def fit(polynomial: Polynomial, bits: int, accuracy: float) -> str:
    end = (bits == 53 and polynomial.double_end) or polynomial.end
    tolerance = mpf(2) ** -accuracy / ((768 if bits == 53 else 96) if polynomial.magnified else 1)
    # Chebyshev's points, which crowd toward the ends as the error's peaks do.
    places = [(1 - mp.cospi(mpf(i + 0.5) / GRID_POINTS)) / 2 for i in range(GRID_POINTS)]
    samples = [polynomial.sample(polynomial.start + p * (end - polynomial.start)) for p in places]
    # The weights describe small errors only, so no error may grow large.
    samples = [(x, ideal, max(weight, 16 * tolerance)) for x, ideal, weight in samples]
    fits = (remez(samples, terms) for terms in count(1))
    coefficients = next(found for found, error in fits if error <= tolerance)
    return f"Fit {{ end: {end}, coefficients: &[{literals(coefficients, bits)}] }}"


def parts(value: mpf, bits: int) -> str:
    found: list[mpf] = []
    for _ in range(3):
        found.append(rounded(value - sum(found), bits))
    return f"[{literals(found, bits)}]"


def turn_words(bits: int, length: int) -> str:
    with mp.workprec(bits * (length + 1)):
        words = [int(mp.ldexp(1 / (2 * mp.pi), bits * i)) % 2**bits for i in range(length)]
    return ", ".join(f"{word:#_x}" for word in words)


def main() -> None:
    print("//! Generated by `tables.py`.\n\n#![allow(clippy::approx_constant)]\n")
    print("use super::approximation::{Constant, Fit, Polynomial};")
    for name, doc, value in CONSTANTS:
        fields = f"single: {parts(value, 24)}, double: {parts(value, 53)}"
        print(f"\n/// {doc}.\npub const {name}: Constant = Constant {{ {fields} }};")
    for polynomial in POLYNOMIALS:
        fields = ", ".join(f"{key}: {fit(polynomial, *how)}" for key, how in PRECISIONS.items())
        print(f"\n/// {polynomial.doc}.")
        print(f"pub const {polynomial.name}: Polynomial = Polynomial {{ {fields} }};")
    for bits, length in [(32, 8), (64, 20)]:
        print(f"\n/// `1 / (2 pi)` in base `2^{bits}`, from its integer part on.")
        print(f"pub const TURNS_PER_RADIAN_{bits}: &[u64] = &[{turn_words(bits, length)}];")


if __name__ == "__main__":
    main()
