"""Billing codes as a Condition names them, and what each one matches."""

import re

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


def covers(pattern: str, code: str) -> bool:
    """ICD codes and ATC classes cover their descendants. Any other code covers only itself."""
    has_descendants = pattern.startswith(("ICD-", "ICD9-", "ATC-")) and pattern.count("-") == 1
    return code.startswith(pattern) if has_descendants else code == pattern
