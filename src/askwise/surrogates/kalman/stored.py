"""Records whose fields are stated, for classes that change as they learn and so are no dataclasses."""

from typing import Any, ClassVar, Self

from askwise.io.records import Storable


class Stated(Storable):
    """Stores just the public attributes that ``FIELDS`` names. They are a stored format."""

    FIELDS: ClassVar[tuple[str, ...]]

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.FIELDS}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        restored = cls.__new__(cls)
        for name in cls.FIELDS:
            setattr(restored, name, state[name])
        return restored
