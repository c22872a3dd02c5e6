"""Products of powers of named quantities, in which the constraints of a model are stated."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

#: ("loading", item, construct) and ("path", effect, cause) are parameters of the sampler. ("item", name, "") and
#: ("covariate", name, "") are the factors that convert the sampler's unit of that variable to the unit of its column.
type Symbol = tuple[Literal["loading", "path", "item", "covariate"], str, str]


@dataclass(frozen=True)
class Monomial:
    """`factor` times each symbol to the power of its exponent, which is never 0."""

    factor: float = 1.0
    exponents: Mapping[Symbol, int] = field(default_factory=dict)

    @classmethod
    def from_symbol(cls, symbol: Symbol) -> Monomial:
        """Create the monomial that equals `symbol`."""
        return cls(1.0, {symbol: 1})

    def __mul__(self, other: Monomial) -> Monomial:
        exponents = dict(self.exponents)
        for symbol, exponent in other.exponents.items():
            exponents[symbol] = exponents.get(symbol, 0) + exponent
        return Monomial(self.factor * other.factor, {symbol: power for symbol, power in exponents.items() if power})

    def __pow__(self, power: int) -> Monomial:
        exponents = {symbol: exponent * power for symbol, exponent in self.exponents.items() if power}
        return Monomial(self.factor**power, exponents)

    def __truediv__(self, other: Monomial) -> Monomial:
        return self * other**-1

    def extract_square_root(self) -> Monomial:
        """Return the positive square root if the factor is positive and all exponents are even; else `self`."""
        if self.factor < 0 or any(exponent % 2 for exponent in self.exponents.values()):
            return self
        return Monomial(math.sqrt(self.factor), {symbol: exponent // 2 for symbol, exponent in self.exponents.items()})

    def substitute_symbol(self, symbol: Symbol, value: Monomial) -> Monomial:
        """Replace `symbol` with `value`."""
        return self * (value / Monomial.from_symbol(symbol)) ** self.exponents.get(symbol, 0)


@dataclass(frozen=True)
class Constraint:
    """The loading or path `dependent` equals `value`, which contains no dependent parameter."""

    dependent: Symbol
    value: Monomial
    location: str  #: the source and line, for messages

    @property
    def ratio(self) -> Monomial:
        """The monomial that equals 1 when the constraint holds."""
        return self.value / Monomial.from_symbol(self.dependent)
