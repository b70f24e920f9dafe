"""Sizes as people write them."""

import operator

from ._library import c


def parse_size(size: int | str) -> int:
    """Bytes, from a whole number or from text such as `1.5GiB`."""
    count = 0
    if isinstance(size, str):
        text = size.encode(errors="replace")
        count = c.tenure_parse_size(text, len(text))
    elif hasattr(size, "__index__") and not isinstance(size, bool):
        count = operator.index(size)
    if not 0 < count < 2**63:
        raise ValueError(f"{size!r} is not a size: give a whole number of bytes, or such as '8GiB'")
    return count
