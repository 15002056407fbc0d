"""The model that the prior brings: a user's own, or a trained one."""

from pacbound.format.models.base import Model
from pacbound.format.models.network import Network


class Declared(Model):
    def network(self) -> Network:
        return self.prior.network(self.header)

    def check(self) -> None:
        """The prior has already run its network on inputs of this shape."""
