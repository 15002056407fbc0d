"""pacbound sweep and report."""

from .options import Command

COMMANDS: list[Command] = []
