"""Names and shares as a reader sees them."""

import re
import unicodedata

# A terminal would obey these, and XML cannot hold most of them.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def text_width(text: str) -> int:
    """In Latin letters; an East Asian character takes two."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def printable(name: str, width: int | None = None) -> str:
    """A user's text on one line. If it is wider than `width` it loses its middle, since names often differ last."""
    name = _CONTROLS.sub("\ufffd", name)
    if width is None or text_width(name) <= width:
        return name
    kept = width * len(name) // text_width(name)
    return f"{name[: kept - kept // 3 - 1]}…{name[-(kept // 3) :]}"


def class_title(name: str) -> str:
    """A bare number, as the benchmark sets have, would pass for a count."""
    return f"class {name}" if name.isdigit() else name


def percent(share: float) -> str:
    """Never rounded to all or nothing."""
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
