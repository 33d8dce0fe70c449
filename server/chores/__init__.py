"""Work that a server starts by itself. A module here is used without being listed anywhere.

Each has `after_call(service, tool)`, which runs once a call is answered. It must cost microseconds
when there is nothing to do, and hand anything slow to `service.store.children`.
"""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from replay import plug_ins

if TYPE_CHECKING:
    from server.registry import Tool
    from server.service import Service


@cache
def chores() -> list[Callable[["Service", "Tool"], None]]:
    return [module.after_call for module in plug_ins.modules_in(__name__)]
