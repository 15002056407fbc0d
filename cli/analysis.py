"""pacbound compress-filters and analyze."""

from .options import Command

COMMANDS: list[Command] = []
