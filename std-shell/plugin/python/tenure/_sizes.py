"""Sizes as people write them."""

import operator
import re
from fractions import Fraction

_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("ib", 1024), ("b", 1000))
}


def parse_size(size: int | str) -> int:
    """Bytes, from a whole number or from text such as `1.5GiB`."""
    count = 0
    if isinstance(size, str):
        parts = re.fullmatch(r"\s*([0-9]{1,20}(?:\.[0-9]{1,20})?)\s*([a-z]*)\s*", size.lower())
        # A bare fraction is probably meant as a share of the device.
        if parts and parts[2] in _UNITS and (_UNITS[parts[2]] > 1 or "." not in parts[1]):
            count = int(Fraction(parts[1]) * _UNITS[parts[2]])
    elif hasattr(size, "__index__") and not isinstance(size, bool):
        count = operator.index(size)
    if not 0 < count < 2**63:
        raise ValueError(f"{size!r} is not a size: give a whole number of bytes, or such as '8GiB'")
    return count
