"""Which pixels each location of a convolution reads, for layers that treat the locations one by one."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format.support.errors import InputError


class Windows(nn.Module):
    """The geometry of `conv` on one size of input: stride, padding of any mode, dilation and groups.

    The batch is the last axis here. A patch is then a few long rows of memory, which makes gathering it and its
    gradient several times faster than `unfold`.
    """

    def __init__(self, conv: nn.Conv2d, input_size: tuple[int, int]) -> None:
        super().__init__()
        self.input_shape, self.groups = (conv.in_channels, *input_size), conv.groups
        # Pixels are numbered from 1, so padding with zeros points at row 0, which `pixels` fills with zeros.
        numbers = torch.arange(1, input_size[0] * input_size[1] + 1).view(1, *input_size)
        mode = "constant" if conv.padding_mode == "zeros" else conv.padding_mode
        numbers = functional.pad(numbers, conv._reversed_padding_repeated_twice, mode)[0]
        for axis, (kernel, stride, gap) in enumerate(zip(conv.kernel_size, conv.stride, conv.dilation, strict=True)):
            numbers = numbers.unfold(axis, (kernel - 1) * gap + 1, stride)[..., ::gap]
        self.output_size, self.count = tuple(numbers.shape[:2]), numbers.shape[0] * numbers.shape[1]
        rows = numbers.reshape(self.count, 1, -1) * self.groups + torch.arange(self.groups)[:, None]
        self.rows = nn.Buffer(rows, persistent=False)

    def pixels(self, x: Tensor) -> Tensor:
        """Images as a row for each pixel and group: ((1 + pixels) groups, channels of a group, batch)."""
        if x.shape[1:] != self.input_shape:
            raise InputError(
                f"These filters were drawn for inputs of shape {self.input_shape}, not {tuple(x.shape[1:])}. "
                "Compress the layer again for the new size."
            )
        rows = functional.pad(x.permute(2, 3, 1, 0).flatten(0, 1), (0, 0, 0, 0, 1, 0))
        return rows.unflatten(1, (self.groups, -1)).flatten(0, 1)

    def patches(self, pixels: Tensor, part: slice = slice(None)) -> Tensor:
        """(locations, groups, entries of a window, batch), with the entries in the order of `flatten`."""
        rows = self.rows[part]
        return pixels.index_select(0, rows.flatten()).unflatten(0, rows.shape).flatten(2, 3)

    @staticmethod
    def flatten(weight: Tensor) -> Tensor:
        """A filter as (output channels, entries of a window)."""
        return weight.permute(0, 2, 3, 1).flatten(1)

    def image(self, y: Tensor, like: Tensor) -> Tensor:
        """From (locations, channels, batch) to images, channels last if `like` is, as a convolution gives them."""
        images = y.unflatten(0, self.output_size).permute(3, 2, 0, 1)
        last = like.shape[1] > 1 and like.stride(1) == 1
        return images.clone(memory_format=torch.channels_last if last else torch.contiguous_format)
