"""Whether two engines gave the same rows."""

import math
from decimal import Decimal
from typing import Any

from engines import Rows

# Engines keep different numbers of places in a quotient or a mean.
TOLERANCE = 1e-4


def is_number(cell: Any) -> bool:
    return isinstance(cell, int | float | Decimal)


def same_cell(a: Any, b: Any) -> bool:
    if is_number(a) and is_number(b) and not (isinstance(a, int) and isinstance(b, int)):
        return math.isclose(a, b, rel_tol=1e-9, abs_tol=TOLERANCE)
    return (a is None) == (b is None) and str(a) == str(b)


def same_rows(ours: Rows, theirs: Rows) -> bool:
    """In any order, since ORDER BY may leave ties."""
    left = list(theirs)
    for row in ours:
        matches = (at for at, other in enumerate(left) if len(row) == len(other) and all(map(same_cell, row, other)))
        if (match := next(matches, None)) is None:
            return False
        del left[match]
    return not left
