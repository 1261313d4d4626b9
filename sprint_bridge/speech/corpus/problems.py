"""Faults in a user's data, which are collected so that one run reports them all."""

import contextlib
from collections.abc import Iterator

from sprint_bridge.util.errors import DataError

_MOST_EXAMPLES = 30


class InputError(DataError):
    """`problems` has one sentence for each kind of fault."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__(" ".join(problems))
        self.problems = problems


class Problems:
    """Examples by the kind of fault and its remedy."""

    def __init__(self) -> None:
        self._examples: dict[tuple[str, str], dict[str, None]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._examples.values()))

    def add(self, kind: str, example: str, remedy: str = "") -> None:
        self._examples.setdefault((kind, remedy), {})[example] = None

    @contextlib.contextmanager
    def caught(self, kind: str) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            self.add(kind, str(error).rstrip("."))

    def raise_any(self) -> None:
        sentences = []
        for (kind, remedy), examples in self._examples.items():
            listed = "; ".join(list(examples)[:_MOST_EXAMPLES])
            more = "; ..." if len(examples) > _MOST_EXAMPLES else ""
            sentences.append(f"{kind} ({len(examples)}): {listed}{more}. {remedy}".strip())
        if sentences:
            raise InputError(sentences)
