"""Large, regular inputs on which a naive algorithm takes quadratic time or memory. Each is linear in its count."""

from . import code, debug_info, gate, names, packages, profiles, reports, sharing, unwind
from .shape import SHAPES, Shape

__all__ = [
    "SHAPES", "Shape", "code", "debug_info", "gate", "names", "packages", "profiles", "reports", "sharing", "unwind",
]
