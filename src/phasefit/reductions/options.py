"""What the back ends' options have in common: listing their values, and checking a user's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from phasefit.errors import InputError


@dataclass(frozen=True)
class BackEndOptions:
    """A subclass has a field for each option. One that is not in `VALUES` is True or False."""

    DEVICE: ClassVar[str]  # "CPU" or "GPU", for messages.
    VALUES: ClassVar[Mapping[str, Sequence[Any]]]

    @classmethod
    def space(cls) -> dict[str, Sequence[Any]]:
        """The values that each option may take, with its default first."""
        return {field.name: cls.VALUES.get(field.name, (True, False)) for field in fields(cls)}

    @classmethod
    def of(cls, given: Mapping[str, Any] | None) -> Self:
        """The options that a user's dictionary asks for. Raises InputError for a wrong one."""
        return cls(**{name: cls.checked(name, value) for name, value in (given or {}).items()})

    @classmethod
    def checked(cls, name: str, value: Any) -> Any:
        """One option's value as `space` has it, so that 4.0 and np.int64(4) both become 4."""
        space = cls.space()
        if name not in space:
            known = ", ".join(space)
            raise InputError(f"{name!r} is no option on a {cls.DEVICE}. These are: {known}.")
        if value not in space[name]:
            raise InputError(f"the option {name} must be one of {space[name]}, not {value!r}")
        return space[name][space[name].index(value)]
