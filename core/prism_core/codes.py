"""Billing codes as a Condition names them, and what each one matches."""

import re
from collections.abc import Iterable, Sequence

# A code as it stands in the table. The claims reader holds codes to the same form.
CODE = r"[A-Z][A-Z0-9]*-[A-Z0-9][A-Z0-9.\-]*"
TOGETHER = "+"


def normalise(text: str) -> str:
    code = text.strip().upper()
    if not re.fullmatch(CODE, code):
        raise ValueError(f"{text!r} is not a code; write its system first, as in CPT-82043 or ICD-N18")
    system, _, value = code.partition("-")
    if system in ("ICD", "ICD9", "PCS9"):
        value = value.replace(".", "")
        dot = 2 if system == "PCS9" else 4 if system == "ICD9" and value.startswith("E") else 3
        return f"{system}-{value[:dot]}.{value[dot:]}".rstrip(".")
    if system == "NDC":
        value = value.replace("-", "")
        if not re.fullmatch(r"\d{11}", value):
            raise ValueError(f"{text!r} is not an 11-digit NDC; pad it to the 5-4-2 form")
        return f"NDC-{value}"
    return code


def parts(test: str) -> list[str]:
    """The codes that must all be billed on one day for `test` to have been done."""
    return test.split(TOGETHER)


def patterns_for(codes: Iterable[str]) -> set[str]:
    """Everything that a Condition could write to match one of these codes.

    ICD codes and ATC classes match their descendants. Any other code, a drug product too, matches only itself.
    """
    patterns = set()
    for code in codes:
        patterns.add(code)
        system, value, *_ = code.split("-")
        if system in ("ICD", "ICD9", "ATC"):
            patterns.update(f"{system}-{value[:length]}" for length in range(1, len(value) + 1))
    return patterns


def listed(codes: Sequence[str], most: int = 8) -> str:
    """For a message. A Condition may name thousands of NDCs."""
    return ", ".join(codes[:most]) + (f" and {len(codes) - most:,} more" if len(codes) > most else "")
