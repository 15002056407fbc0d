"""Recurrent independent mechanisms that read an image row by row."""

from torch import Tensor, nn

from pacbound.format.layers.rim import RIM
from pacbound.format.layers.rows import Rows, fixed_codes, head_over_rows, with_gain
from pacbound.format.models.initial import Layered


class _Quiet(nn.Module):
    """Codes much shorter than the vectors would all be nearly tied, so it is the bottleneck's output that is scaled."""

    def forward(self, x: Tensor) -> Tensor:
        return 0.1 * x


class Rim(Layered):
    def layers(self) -> nn.Module:
        rows, hidden, modules = Rows(self.shape), 12, 3
        layer = RIM(rows.features, hidden, modules, active=2, levels=None)
        layer.bottleneck = nn.Sequential(fixed_codes(hidden, groups=2), _Quiet())
        return nn.Sequential(rows, with_gain(layer, 0.6), head_over_rows(rows.rows * modules * hidden, self.classes))
