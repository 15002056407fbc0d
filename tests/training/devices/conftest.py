import pytest
from torch import nn

from pacbound.format.models.initial import initialise


def own(input_shape, num_classes):
    layers = [nn.Conv2d(input_shape[0], 6, 3), nn.BatchNorm2d(6), nn.ReLU(inplace=True), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(600, num_classes))


def pretrained():
    return initialise(own((1, 12, 12), 3), 7)


class Recurrent(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.rows, self.head = nn.LSTM(12, 8, batch_first=True), nn.Linear(96, num_classes)

    def forward(self, x):
        return self.head(self.rows(x[:, 0])[0].flatten(1))


# Each kind of model, projector, quantizer and prior, for the `bars` images.
KINDS = {
    "scattering": {"model": "scattering", "model_options": "mirror=1,upright=1"},
    "head-kmeans": {"model": "linear", "levels": 3},
    "head-uniform": {"model": "linear", "quantizer": "uniform"},
    "additive": {"model": "additive"},
    "dense": {"model": "linear", "projector": "dense"},
    "kron-sum": {"model": "mlp", "projector": "kron-sum", "quantizer": "uniform"},
    "lenet5": {"model": "lenet5", "levels": 5},
    "cnn": {"model": "cnn", "model_options": "mirror=1,upright=1"},
    "conv-filters": {"model": "cnn", "projector": "conv-filters", "epsilon": 2.0, "dim": 300},
    "resnet20": {"model": "resnet20"},
    "rim": {"model": "rim"},
    "transformer": {"model": "transformer"},
    "own": {"model": own},
    "recurrent": {"model": Recurrent},
    "teacher": {"model": "mlp", "teacher": pretrained},
    "transfer-head": {"model": pretrained, "pretrained_on": "nothing"},
    "transfer-all": {"model": pretrained, "pretrained_on": "nothing", "tune": "all"},
    "split": {"model": own, "prior_fraction": 0.5},
    "bottleneck": {"model": own, "prior_fraction": 0.5, "bottleneck": (4, 2), "dim": None},
}


@pytest.fixture(params=KINDS)
def kind(request):
    """Makes the options of a quick run on some images, which are also its test data."""

    def options(x, y):
        data = x.reshape(len(x), -1) if request.param == "additive" else x, y
        return {"dataset": data, "test_dataset": data, "effort": "quick", "dim": 40} | KINDS[request.param]

    return options
