"""Runs code written for a GPU without one, and hands over each kernel launch."""

from maskwright.adapter.environment import Unusable
from maskwright.capture.listener import Listener
from maskwright.capture.session import Session, capturing, importing, rehearse, warm_up
from maskwright.capture.time_limit import Interrupted, time_limit
from maskwright.capture.trouble import Trouble, describe_error

__all__ = [
    "Interrupted",
    "Listener",
    "Session",
    "Trouble",
    "Unusable",
    "capturing",
    "describe_error",
    "importing",
    "rehearse",
    "time_limit",
    "warm_up",
]
