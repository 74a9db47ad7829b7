"""Puts functions behind Cameleer. They run in this process, and every decision is the integration's."""

from ._calls import Client, cancelled
from ._decorator import guard
from ._errors import AlreadyDone, ApprovalRequired, CameleerError, NoEffect, Refused, Unreachable

__all__ = [
    "AlreadyDone",
    "ApprovalRequired",
    "CameleerError",
    "Client",
    "NoEffect",
    "Refused",
    "Unreachable",
    "cancelled",
    "guard",
]
