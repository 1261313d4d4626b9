"""Reads a pickle as data. What it asks to import or call is only written down."""

import pickletools
from dataclasses import dataclass
from typing import IO, Any

_LITERALS = frozenset(
    "BININT BININT1 BININT2 LONG1 BINFLOAT BINUNICODE SHORT_BINUNICODE BINSTRING SHORT_BINSTRING "
    "BINBYTES SHORT_BINBYTES NONE".split()
)
_CONSTANTS = {"NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLE_SIZES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


@dataclass(frozen=True, eq=False)
class PickledCall:
    """A call that the pickle asks for. `function` is a dotted name, or "" for a persistent ID."""

    function: str
    arguments: tuple[Any, ...]


def read_pickle(file: IO[bytes]) -> Any:
    """Returns numbers, texts, tuples, lists, dictionaries and `PickledCall`s, or raises ValueError.

    Python's own unpickler is not used, as even one with a list of allowed names lets a file set
    the attributes of what it names.
    """
    reader = _Reader()
    try:
        for opcode, argument, _ in pickletools.genops(file):
            reader.apply(opcode.name, argument)
        return reader.stack.pop()
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("its pickle is malformed") from error


class _Reader:
    """The stack machine of the pickle format."""

    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def apply(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        if opcode in _LITERALS or opcode in _CONSTANTS:
            stack.append(_CONSTANTS.get(opcode, argument))
            return
        match opcode:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MARK":
                self._marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "EMPTY_LIST" | "EMPTY_DICT":
                stack.append([] if opcode == "EMPTY_LIST" else {})
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(self._pop(_TUPLE_SIZES.get(opcode)))
            case "APPEND" | "APPENDS":
                items = self._pop(1 if opcode == "APPEND" else None)
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._pop(2 if opcode == "SETITEM" else None)
                # Hashing nested tuples can take for ever.
                if not all(isinstance(key, str | int) for key in items[::2]):
                    raise ValueError("it has keys that are no names")
                stack[-1].update(zip(items[::2], items[1::2], strict=True))
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(".".join(argument.split() if argument else self._pop(2)))
            case "BINPERSID":
                stack.append(PickledCall("", stack.pop()))
            case "REDUCE" | "NEWOBJ":
                call = PickledCall(*self._pop(2))
                stack.append({} if call.function == "collections.OrderedDict" else call)
            case "BUILD":  # An object's attributes, such as the versions in a state dictionary.
                stack.pop()
            case _:
                raise ValueError(f"its pickle has the instruction {opcode}, which no tensor needs")

    def _pop(self, count: int | None) -> tuple[Any, ...]:
        """Takes so many items, or all since the last mark."""
        start = self._marks.pop() if count is None else -count
        items = tuple(self.stack[start:])
        del self.stack[start:]
        return items
