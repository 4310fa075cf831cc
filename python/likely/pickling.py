"""Pickles that name only public paths, and hold a state that says its version.

A class is found by its name alone, so that its module may move. `likely.migrations` fills the
tables below, which bring the state of an earlier release up to date.
"""

import dataclasses
import pkgutil
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

State: TypeAlias = dict[str, Any]
Class = TypeVar("Class", bound=type)

#: Of saved files and of pickles. Raise it once in each release that changes what is stored.
FORMAT_VERSION = 3

CLASSES: dict[str, type] = {}
RENAMED_CLASSES: dict[str, str] = {}
RENAMED_MEMBERS: dict[str, dict[str, str]] = {}
#: The version that each step gives, the name of its class, and a function that edits the state.
STEPS: list[tuple[int, str, Callable[[State], None]]] = []


def register(cls: type) -> None:
    """Let pickles find a class of this library by its name."""
    if not _is_ours(cls):
        return
    if (other := CLASSES.get(cls.__name__, cls)).__module__ != cls.__module__:
        raise TypeError(f"{cls} and {other} are both stored, so they need different names.")
    CLASSES[cls.__name__] = cls


def stored(cls: Class) -> Class:
    """Mark a class that is not a `Result`, but that the pickle of one may hold."""
    register(cls)
    cls.__reduce__ = lambda self: reduced(self, _members(self))  # type: ignore[method-assign, assignment, misc]
    if not issubclass(cls, tuple | BaseException):
        cls.__setstate__ = _set_members  # type: ignore[attr-defined]
    return cls


def reduced(instance: object, state: State) -> tuple[Any, ...]:
    """What `__reduce__` returns for an instance with this state."""
    cls = type(instance)
    kind = cls.__name__ if CLASSES.get(cls.__name__) is cls else cls
    return restore, (kind, versioned(state))


def versioned(state: State, version: int = FORMAT_VERSION) -> State:
    return {**state, "_version": version}


def restore(kind: str | type, state: State) -> Any:
    """Rebuild an object from its pickled state. `pickle.load` calls this, so you need not.

    Args:
        kind: The name of a class of this library, or your own subclass of one.
        state: The object's members, with the version of their format.

    Returns:
        The object, brought up to date if an earlier release pickled it.

    Examples:
        >>> rebuild, arguments = lk.Normal(1, 2).__reduce__()
        >>> rebuild is lk.restore
        True
        >>> float(lk.restore(*arguments).mean())
        1.0
    """
    cls: Any = find(kind) if isinstance(kind, str) else kind
    members = upgraded(cls, state)
    if hasattr(cls, "_from_state"):
        return cls._from_state(versioned(members))
    if issubclass(cls, tuple):
        return cls(**members)
    instance = cls.__new__(cls)
    instance.__setstate__(members if issubclass(cls, BaseException) else versioned(members))
    return instance


restore.__module__ = "likely"


def find(name: str) -> type:
    """The class that has or once had this name."""
    found = CLASSES.get(RENAMED_CLASSES.get(name, name))
    if found is None:
        raise AttributeError(f"likely has no class {name!r}. If a later release has, upgrade.")
    return found


def upgraded(cls: type, state: State) -> State:
    """The state as this release would have written it, without its version."""
    members = dict(state)
    # The pickles of versions 1 and 2 do not say which they are.
    version = members.pop("_version", 1)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This pickle has format version {version}, and this likely reads up to version "
            f"{FORMAT_VERSION}. Upgrade likely to open it."
        )
    ancestry = [base.__name__ for base in cls.__mro__ if _is_ours(base)]
    for name in ancestry:
        if renamed := RENAMED_MEMBERS.get(name):
            members = {renamed.get(key, key): value for key, value in members.items()}
    for gives, name, step in STEPS if version < FORMAT_VERSION else ():
        if version < gives and name in ancestry:
            step(members)
    return members


class _PublicName(NamedTuple):
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"likely:{self.name}",)


def by_public_names(value: Any) -> Any:
    """The value, in which a class or function such as `lk.Gamma` pickles under that name."""
    if type(value) is dict:
        return {key: by_public_names(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(by_public_names, value))
    name = getattr(value, "__name__", None) if callable(value) else None
    if isinstance(name, str) and vars(sys.modules["likely"]).get(name) is value:
        return _PublicName(name)
    return value


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("likely.")


def _members(instance: Any) -> State:
    if isinstance(instance, BaseException):
        return {"args": instance.args, **vars(instance)}
    if isinstance(instance, tuple):
        return dict(zip(instance._fields, instance, strict=True))  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(instance):
        return {each.name: getattr(instance, each.name) for each in dataclasses.fields(instance)}
    return dict(vars(instance))


def _set_members(instance: object, state: State) -> None:
    for name, value in upgraded(type(instance), state).items():
        object.__setattr__(instance, name, value)
