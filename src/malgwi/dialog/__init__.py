"""Clarification dialog for low-confidence results: confirm, choose, repeat, speak up or spell."""

from malgwi.dialog.policy import Dialog
from malgwi.dialog.stream import DialogStream
from malgwi.dialog.turn import Turn

__all__ = ["Dialog", "DialogStream", "Turn"]
