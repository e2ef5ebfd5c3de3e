"""A GenICam camera's features, under the names that its generation gives them."""

from collections.abc import Callable
from typing import Any

from stokesd.drivers.kinds import Unsupported

Value = bool | int | float | str


class Features:
    """`find` gives a node, or None if the camera lacks it. `spell` suits a word to the binding."""

    def __init__(
        self,
        device: str,
        find: Callable[[str], Any],
        writable: Callable[[Any], bool],
        spell: Callable[[str], str],
    ) -> None:
        self._device = device
        self._find = find
        self._writable = writable
        self._spell = spell

    def first(self, *names: str) -> str | None:
        return next((name for name in names if self._find(name) is not None), None)

    def get(self, name: str, what: str = "value") -> Any:
        """`what` can also be `min`, `max`, `inc` or `symbolics`."""
        if (node := self._find(name)) is None:
            raise Unsupported(self._device, f"has no feature {name}")
        return getattr(node, self._spell(what))

    def prefer(self, name: str, value: Value) -> bool:
        """Set it if the camera offers the choice."""
        node = self._find(name)
        if node is None or not self._writable(node):
            return False
        if isinstance(value, str) and value not in getattr(node, self._spell("symbolics"), [value]):
            return False
        setattr(node, self._spell("value"), value)
        return True

    def set(self, name: str, value: Value) -> None:
        now = self.get(name)
        if type(now) is float and type(value) is int:
            value = float(value)
        if type(value) is not type(now):
            raise Unsupported(self._device, f"{name} takes a value like {now!r}, not {value!r}")
        if isinstance(value, int | float) and not isinstance(value, bool):
            low, high = self.get(name, "min"), self.get(name, "max")
            step = self.get(name, "inc") if isinstance(value, int) else 0
            if not low <= value <= high or (step and (value - low) % step):
                remedy = f"Choose from {low:g} to {high:g}" + (f" in steps of {step}" * (step > 1))
                raise Unsupported(self._device, f"cannot set {name} to {value:g}", remedy)
        if value != now and not self.prefer(name, value):
            offered = getattr(self._find(name), self._spell("symbolics"), ())
            remedy = f"It offers {', '.join(offered)}" if offered else "It is read-only"
            raise Unsupported(self._device, f"cannot set {name} to {value}", remedy)

    def execute(self, name: str) -> None:
        getattr(self._find(name), self._spell("execute"))()
