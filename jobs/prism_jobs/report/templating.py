from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, values: Mapping[str, Any]) -> str:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"number": "{:,}".format, "percent": _percent}
    return environment.get_template(template).render(values)


def _percent(share: float) -> str:
    """Never rounded to 0% or 100% unless it is that."""
    edge = min(share, 1 - share)
    return f"{share:.{0 if not edge else 1 if edge >= 0.001 else 2 if edge >= 0.0001 else 4}%}"
