"""The losses that need something else of a model than its class."""

OF_NUMBERS = ("mae", "tolerance")
OF_CHANCES = ("brier", "log")
