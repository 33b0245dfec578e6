"""The kernels, with scikit-learn's names and formulas.

Kernel PCA centres the features, so it cannot tell k(x, y) from k(x, y) - k(x, m) - k(m, y) + k(m, m) for any point m.
Where the first differs between rows only in its last digits, the second is computed, about the mean.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Array
from ...errors import EigenlensError, Option, UndefinedError, listed
from ...matrix.moments import SHIFT_BEYOND
from ...solvers.scaling import Scaling
from .points import Points, Rows, dense, is_dense

NAMES = ("rbf", "poly", "sigmoid", "cosine", "linear", "precomputed")
FLAT = 1e-3  # a kernel that varies by less than this share of its size is taken about the mean
FAR = 1e4  # an exponent that is a difference of larger terms loses more than 1e-12
NEGLIGIBLE = -50.0  # exponent


@dataclass(frozen=True)
class Kernel:
    """What a caller asks for. With no `gamma`, that of "rbf" is chosen from the data, and any other is 1 / d."""

    name: str | Callable[[Any, Any], float] = "rbf"
    gamma: float | None = None
    degree: float = 3
    coef0: float = 1

    def __post_init__(self) -> None:
        if not (callable(self.name) or (isinstance(self.name, str) and self.name in NAMES)):
            raise EigenlensError(Option("kernel", self.name), f" must be one of {listed(NAMES)}, or a function.")
        for name, least in (("gamma", 0), ("degree", 0), ("coef0", -math.inf)):
            value = getattr(self, name)
            is_valid = isinstance(value, numbers.Real) and math.isfinite(value) and float(value) >= least
            if not is_valid and (name != "gamma" or value is not None):
                raise EigenlensError(Option(name, value), f" must be a finite number{', from 0' * (least == 0)}.")

    def __str__(self) -> str:
        used = {"rbf": ["gamma"], "sigmoid": ["gamma", "coef0"], "poly": ["gamma", "degree", "coef0"]}
        if callable(self.name):
            return "your own kernel"
        settings = ", ".join(f"{name} {getattr(self, name):g}" for name in used.get(self.name, []))
        return f"the {self.name} kernel{settings and ' with '}{settings}"


class Separable(NamedTuple):
    """k(a, b) = f(scale² a·b + h(a) + h(b)), where f is the power of this degree, or for 0 is 2 to the power."""

    scale: float
    h: Array
    degree: int


class Space:
    """A kernel's feature space, for rows that are centred and scaled in a given way."""

    is_definite = True  # known to have no negative eigenvalues
    is_linear = False  # the points are the features
    is_from_mean = False  # points are measured from the mean, whether or not the kernel sees centred rows
    vanishes = False  # k(x, x) is 1, and k(x, y) falls to 0 as they part
    nanoseconds = 4.0  # for an entry, beyond its inner product

    def __init__(self, kernel: Kernel, scaling: Scaling) -> None:
        self.kernel, self.gamma = kernel, float(kernel.gamma or 0)
        self.factors = (scaling.active if scaling.standardize else 1) / scaling.scale
        self.origin = scaling.mean if self.is_from_mean else scaling.centre.mean
        self.is_far = np.abs(self.origin) > SHIFT_BEYOND * scaling.deviations
        self.mean = (scaling.mean - scaling.centre.mean) * self.factors  # of the rows that the kernel sees
        self.dimensions = math.inf

    def points(self, rows: Rows) -> Points:
        return Points.of(rows, self.origin, self.factors, self.is_far)

    def between(self, a: Points, b: Points) -> Array:
        """k(a, b) for every pair, as a new array."""
        return self._entries(a.inner(b), self._part(a)[:, None], self._part(b))

    def diagonal(self, a: Points) -> Array:
        """k(a, a)."""
        return self._entries(a.squares.copy(), self._part(a), self._part(a))

    def separable(self, a: Points) -> Separable | None:
        """The form that the compiled product takes, if there is one."""
        return None

    def gradient(self, a: Points, b: Points, coefficients: Array, own: float) -> Array:
        """For each of `a`, a positive multiple of the gradient of `own` k(a, a) + the sum of coefficients k(a, b).

        Here by central differences, for which a variable at a time is moved.
        """
        rows, others = a.to_array(), Points(b.to_array())
        found, steps = np.zeros(rows.shape), 1e-4 * others.values.std(axis=0)
        for column in np.flatnonzero(steps):
            for step in (steps[column], -steps[column]):
                moved = Points(rows + step * (np.arange(len(steps)) == column))
                value = own * self.diagonal(moved) + np.einsum("ij,ij->i", coefficients, self.between(moved, others))
                found[:, column] += value / step
        return found

    def _part(self, a: Points) -> Array:
        """What the kernel needs of a point, beside inner products."""
        return a.squares

    def _entries(self, inner: Array, a: Array, b: Array) -> Array:
        """May overwrite `inner`."""
        return inner


class Linear(Space):
    """x·y"""

    is_linear = is_from_mean = True

    def __init__(self, kernel: Kernel, scaling: Scaling) -> None:
        super().__init__(kernel, scaling)
        self.dimensions = len(self.origin)


class Cosine(Linear):
    """x·y / |x||y|, and 0 if either is zero."""

    is_from_mean = False

    def points(self, rows: Rows) -> Points:
        points = super().points(rows)
        return points.scaled(np.divide(1, np.sqrt(points.squares), out=np.zeros(len(points)), where=points.squares > 0))

    def gradient(self, a: Points, b: Points, coefficients: Array, own: float) -> Array:
        pull, direction = b.transposed_times(coefficients.T).T, a.to_array()
        return pull - direction * np.einsum("ij,ij->i", pull, direction)[:, None]


class FlatCosine(Cosine):
    """For dense rows that all point much the same way."""

    def points(self, rows: Rows) -> Points:
        return Points(super().points(rows).values - self.mean / np.linalg.norm(self.mean))

    def gradient(self, a: Points, b: Points, coefficients: Array, own: float) -> Array:
        return b.transposed_times(coefficients.T).T + 2 * own * a.values


class Gaussian(Space):
    """exp(-gamma |x - y|²)"""

    is_from_mean = vanishes = True

    def diagonal(self, a: Points) -> Array:
        return np.ones(len(a))

    def separable(self, a: Points) -> Separable | None:
        gamma = self.gamma / math.log(2)
        return Separable(math.sqrt(2 * gamma), -gamma * a.squares, 0)

    def between(self, a: Points, b: Points) -> Array:
        exponents = self._exponents(a, b)
        return np.exp(np.clip(exponents, -70, 0, out=exponents), out=exponents)  # subnormal numbers are slow

    def gradient(self, a: Points, b: Points, coefficients: Array, own: float) -> Array:
        """With the nearest of `b` brought to 1, since all of the kernel vanishes for a row that is far out."""
        exponents = self._exponents(a, b)
        pulls = coefficients * np.exp(exponents - exponents.max(axis=1, keepdims=True))
        return b.transposed_times(pulls.T).T - a.to_array() * pulls.sum(axis=1, keepdims=True)

    def _exponents(self, a: Points, b: Points) -> Array:
        exponents = a.inner(b)
        exponents -= a.squares[:, None] / 2
        exponents -= b.squares / 2
        exponents *= 2 * self.gamma
        return exponents


class NarrowGaussian(Gaussian):
    """For rows that lie many widths from their mean. Pairs that are near enough to count are subtracted."""

    nanoseconds = 10.0

    def separable(self, a: Points) -> None:
        return None

    def _exponents(self, a: Points, b: Points) -> Array:
        from scipy.spatial.distance import cdist

        exponents = super()._exponents(a, b)
        is_near = exponents > NEGLIGIBLE - 1e-12 * self.gamma * b.squares
        rows, columns = np.flatnonzero(is_near.any(axis=1)), np.flatnonzero(is_near.any(axis=0))
        left, right = a.values[rows], b.values[columns]
        if not is_dense(left):
            used = np.union1d(left.indices, right.indices)
            left, right = dense(left[:, used]), dense(right[:, used])
        exponents[np.ix_(rows, columns)] = -self.gamma * cdist(left, right, "sqeuclidean")
        return exponents


class FlatGaussian(Gaussian):
    """For rows that lie within a small part of one width."""

    nanoseconds = 10.0
    vanishes = False  # it is taken about the mean
    between, diagonal, separable = Space.between, Space.diagonal, Space.separable

    def gradient(self, a: Points, b: Points, coefficients: Array, own: float) -> Array:
        # The coefficients are those of the anchored kernel, whose terms in k(a, m) and k(a, a) act on the mean.
        anchor = Points(np.vstack([b.to_array(), np.zeros(len(self.origin))]))
        pulls = np.column_stack([coefficients, -coefficients.sum(axis=1) - 2 * own])
        return super().gradient(Points(a.to_array()), anchor, pulls, 0)

    def _entries(self, inner: Array, a: Array, b: Array) -> Array:
        a, b = -self.gamma * a, -self.gamma * b
        return np.expm1(np.minimum(2 * self.gamma * inner, 700)) * np.exp(a) * np.exp(b) + np.expm1(a) * np.expm1(b)


class Polynomial(Space):
    """(gamma x·y + coef0) to the power of `degree`"""

    def __init__(self, kernel: Kernel, scaling: Scaling) -> None:
        super().__init__(kernel, scaling)
        self.degree = int(kernel.degree) if kernel.degree == int(kernel.degree) and kernel.degree < 64 else 0
        self.is_definite = self.degree > 0 and kernel.coef0 >= 0
        if self.degree:
            self.dimensions = math.comb(len(self.origin) + self.degree, self.degree) - 1

    def separable(self, a: Points) -> Separable | None:
        return Separable(self.gamma**0.5, np.full(len(a), self.kernel.coef0 / 2), self.degree) if self.degree else None

    def gradient(self, a: Points, b: Points, coefficients: Array, own: float) -> Array:
        pulls = coefficients * self._slopes(self.gamma * a.inner(b) + self.kernel.coef0)
        own_pulls = 2 * own * self._slopes(self.gamma * a.squares + self.kernel.coef0)
        return b.transposed_times(pulls.T).T + a.to_array() * own_pulls[:, None]

    def _slopes(self, arguments: Array) -> Array:
        return arguments ** (self.kernel.degree - 1)

    def _entries(self, inner: Array, a: Array, b: Array) -> Array:
        inner *= self.gamma
        inner += self.kernel.coef0
        if not self.degree:
            return inner**self.kernel.degree
        power = inner.copy()
        for _ in range(self.degree - 1):
            power *= inner
        return power


class FlatPolynomial(Polynomial):
    """For rows whose mean, or `coef0`, dwarfs their spread.

    With t the base at (a, b), and c, A and B those at (m, m), (a, m) and (m, b), the kernel about m is
    t^p - (AB/c)^p + (A^p - c^p)(B^p - c^p) / c^p. Each difference of powers has a factor that needs no subtraction.
    """

    is_from_mean, nanoseconds = True, 20.0
    separable, gradient = Space.separable, Space.gradient

    def _part(self, a: Points) -> Array:
        return self.gamma * a.times(self.mean)

    def _entries(self, inner: Array, a: Array, b: Array) -> Array:
        def rise(base: Array | float, step: Array) -> Array:
            """(base + step)^p - base^p"""
            top, total, power = base + step, np.ones_like(step), base
            for _ in range(self.degree - 1):
                total, power = total * top + power, power * base
            return total * step

        c = self.gamma * float(self.mean @ self.mean) + self.kernel.coef0
        return rise((c + a) * (1 + b / c), self.gamma * inner - a * b / c) + rise(c, a) * rise(1, b / c)


class Sigmoid(Polynomial):
    """tanh(gamma x·y + coef0)"""

    def __init__(self, kernel: Kernel, scaling: Scaling) -> None:
        Space.__init__(self, kernel, scaling)
        self.degree, self.is_definite = 0, False

    def _slopes(self, arguments: Array) -> Array:
        return 1 - np.tanh(arguments) ** 2

    def _entries(self, inner: Array, a: Array, b: Array) -> Array:
        inner *= self.gamma
        inner += self.kernel.coef0
        return np.tanh(inner, out=inner)


class Function(Space):
    """A caller's function of two rows."""

    is_definite, nanoseconds = False, 3000.0

    def between(self, a: Points, b: Points) -> Array:
        left, right, entries = self._each(a), self._each(b), np.zeros((len(a), len(b)))
        for i, row in enumerate(left):
            first = i if a is b else 0
            entries[i, first:] = [self._call(row, other) for other in right[first:]]
        return entries + np.triu(entries, 1).T if a is b else entries

    def diagonal(self, a: Points) -> Array:
        return np.array([self._call(row, row) for row in self._each(a)])

    def _each(self, a: Points) -> list[Rows]:
        if is_dense(a.values) or a.origin is not None:
            return list(a.to_array())
        return [a.values[row : row + 1] for row in range(len(a))]

    def _call(self, row: Rows, other: Rows) -> float:
        assert callable(self.kernel.name)
        value = self.kernel.name(row, other)
        return (
            value
            if isinstance(value, float)
            else float(np.asarray(value if np.isscalar(value) else dense(value)).item())
        )


class Precomputed(Space):
    """Each row holds the kernel between itself and every fitted row."""

    is_definite, nanoseconds = False, 0.0

    def points(self, rows: Rows) -> Points:
        return Points(rows)

    def diagonal(self, a: Points) -> Array:
        raise UndefinedError("Q needs the kernel of each row with itself, which a precomputed kernel does not give.")


def space_for(kernel: Kernel, scaling: Scaling, rows: Rows, as_written: bool = False) -> Space:
    """The form that keeps most digits among these rows. `as_written` rules out those that only centring makes right."""
    if callable(kernel.name):
        return Function(kernel, scaling)
    if kernel.name in (plain := {"linear": Linear, "sigmoid": Sigmoid, "precomputed": Precomputed}):
        return plain[kernel.name](kernel, scaling)
    gaussian = Gaussian(kernel, scaling)
    gamma, mean, spread = gaussian.gamma, gaussian.mean @ gaussian.mean, gaussian.points(rows).squares.max()
    if kernel.name == "cosine":
        is_flat = spread < FLAT * mean and is_dense(rows) and not as_written
        return (FlatCosine if is_flat else Cosine)(kernel, scaling)
    if kernel.name == "poly":
        polynomial = Polynomial(kernel, scaling)
        is_flat = polynomial.is_definite and gamma * spread < FLAT * (gamma * mean + kernel.coef0) and not as_written
        return FlatPolynomial(kernel, scaling) if is_flat else polynomial
    if gamma * spread > FAR:
        return NarrowGaussian(kernel, scaling)
    return FlatGaussian(kernel, scaling) if gamma * spread < FLAT and not as_written else gaussian
