"""The size at which a convolutional model sees images."""

from torch import nn


def fitted_sides(shape: tuple[int, ...], smallest: int, largest: int) -> tuple[nn.Module, int, int]:
    """A layer that brings each side of an image into a range, and the sides that result."""
    height, width = (min(max(side, smallest), largest) for side in shape[1:])
    return nn.Identity() if (height, width) == shape[1:] else nn.AdaptiveAvgPool2d((height, width)), height, width
