"""What people see: tables, colours and live progress on a terminal, and the same words, plain, in a log.

Only this layer imports Rich, and only to draw on a terminal or to measure text that is not ASCII.
"""

from typing import TYPE_CHECKING

from cubinet.base import on_demand

from .status import Relay, State, status_for
from .styles import Style, for_programs, highlighted, with_severities

if TYPE_CHECKING:
    from .tables import Cells, Heading, Page, Row, Styled
else:
    __getattr__ = on_demand(__name__, Cells="tables", Heading="tables", Page="tables", Row="tables", Styled="tables")

__all__ = [
    "Cells",
    "Heading",
    "Page",
    "Relay",
    "Row",
    "State",
    "Style",
    "Styled",
    "for_programs",
    "highlighted",
    "status_for",
    "with_severities",
]
