"""Keep a server small, however large its store."""

from projections import mapped
from server.registry import Tool
from server.service import Service


def after_call(service: Service, tool: Tool) -> None:
    mapped.let_go()
