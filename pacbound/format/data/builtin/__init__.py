"""The datasets that are known by name."""

BUILTIN = ("digits", "mnist", "fashion-mnist", "cifar10", "cifar100", "svhn")
