"""Whether two integers of a kernel lie a constant apart, as the ends of `i * M : (i + 1) * M` do.

Each integer is brought to a polynomial over the values that are no sum or product. Two of those are the same if the same op makes
them from the same polynomials. Overflow plays no part, since a slice means its ends exactly.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Hashable
from typing import TypeAlias

from haul.values import Value

# A coefficient for each product of atoms, which is a set of them with their powers.
Polynomial: TypeAlias = dict[frozenset[tuple[Hashable, int]], int]

_ONE: frozenset[tuple[Hashable, int]] = frozenset()
_DEPTH, _MOST_TERMS = 24, 64


def _atom(name: Hashable) -> Polynomial:
    return {frozenset({(name, 1)}): 1}


def _sum(x: Polynomial, y: Polynomial, sign: int = 1) -> Polynomial:
    return {term: total for term in x | y if (total := x.get(term, 0) + sign * y.get(term, 0))}


def _product(x: Polynomial, y: Polynomial) -> Polynomial:
    result: Polynomial = {}
    for left, factor in x.items():
        row = {frozenset((Counter(dict(left)) + Counter(dict(right))).items()): factor * other for right, other in y.items()}
        result = _sum(result, row)
    return result


def _of_op(name: str, operands: list[Polynomial]) -> Polynomial:
    if name == "same":
        return operands[0]
    if name in ("add", "sub", "neg"):
        return _sum({} if name == "neg" else operands[0], operands[-1], 1 if name == "add" else -1)
    if name == "mul" and len(operands[0]) * len(operands[1]) <= _MOST_TERMS:
        return _product(*operands)
    if name == "shl" and set(operands[1]) == {_ONE} and 0 < operands[1][_ONE] < 32:
        return _product(operands[0], {_ONE: 1 << operands[1][_ONE]})
    return _atom((name, *(frozenset(each.items()) for each in operands)))


def _polynomial(thing: object, known: dict[int, Polynomial], depth: int = _DEPTH) -> Polynomial:
    if not isinstance(thing, Value):
        return _sum({}, {_ONE: operator.index(thing)}) if hasattr(thing, "__index__") else _atom(thing)
    if id(thing) not in known:
        name, *operands = thing._origin if thing._origin and depth else ("same", thing._identity())
        known[id(thing)] = _of_op(name, [_polynomial(each, known, depth - 1) for each in operands])
    return known[id(thing)]


def distance(start: object, stop: object) -> int | None:
    known: dict[int, Polynomial] = {}
    first = _polynomial(start, known)
    difference = _sum(_polynomial(stop, known), first, -1)
    return difference.get(_ONE, 0) if set(difference) <= {_ONE} else None
