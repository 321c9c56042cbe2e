"""Users' text in a spreadsheet."""

import re


def as_text(value: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. A negative number is only a number."""
    value = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", value)  # a line end would start another cell
    return f"'{value}" if re.match(r"\s*([=+@]|-(?!\d+$))", value) else value
