"""A linear head on the inputs themselves."""

import math

from pacbound.format.layers.head import Head
from pacbound.format.layers.standardize import Standardize
from pacbound.format.models.base import Model
from pacbound.format.models.network import Network


class Linear(Model):
    needs_images = False

    def network(self) -> Network:
        features = math.prod(self.shape)
        # Images are standardised one by one. A table's columns were scaled by its schema.
        return Network(Head(features, self.classes, Standardize(features**-0.5) if len(self.shape) > 1 else None))
