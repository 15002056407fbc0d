"""The kinds of one thing, by name. A kind's file is loaded only when that kind is used."""

import pkgutil
from dataclasses import dataclass

from pacbound.format.support.errors import InputError


@dataclass(frozen=True)
class Kind:
    name: str
    # As file:Class, in the registry's package.
    place: str
    # The whole numbers that follow the kind's index in a message.
    options: tuple[str, ...] = ()


class Registry[T]:
    """A message names a kind by its index. So kinds are only ever appended."""

    def __init__(self, package: str, *kinds: Kind) -> None:
        self._package, self.kinds = package, {kind.name: kind for kind in kinds}

    def __getitem__(self, name: str) -> type[T]:
        if name not in self.kinds:
            raise InputError(f"This release has no {name!r:.60} among its {self._package.rpartition('.')[2]}.")
        return pkgutil.resolve_name(f"{self._package}.{self.kinds[name].place}")

    def name_at(self, index: int) -> str:
        if index >= len(self.kinds):
            raise InputError(f"The message names one of the {self._package.rpartition('.')[2]} of a later release.")
        return list(self.kinds)[index]
