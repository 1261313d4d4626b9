"""RASR children that export automata and compute lattice criteria."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from typing import Any

from sprint_bridge.nn.config.datasets import PoolSettings
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.kernels.full_sum import Automaton
from sprint_bridge.rasr.children.child import Child, ChildError, note_failure
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError, TrainingError

_CACHE_BYTES = 2**29


class AutomatonCache:
    """Keeps the most recently used automata, up to `_CACHE_BYTES`."""

    def __init__(self) -> None:
        self._automata: OrderedDict[str, Automaton] = OrderedDict()
        self._room = _CACHE_BYTES

    def get(self, key: str) -> Automaton | None:
        if key in self._automata:
            self._automata.move_to_end(key)
        return self._automata.get(key)

    def put(self, key: str, automaton: Automaton) -> Automaton:
        self._automata[key] = automaton
        self._room -= automaton.nbytes
        while self._room < 0:
            self._room += self._automata.popitem(last=False)[1].nbytes
        return automaton


class _Slot:
    """The place of one child, which is started when it is needed and replaced when it fails."""

    def __init__(self, settings: PoolSettings) -> None:
        self._settings = settings
        self._child: Child | None = None
        self._is_closed = False
        self.lock = threading.Lock()

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        doing = f"segment {request['name']!r}"
        failures = 0
        while not self._is_closed:
            try:
                if self._child is None:
                    self._child = Child(self._settings.command, "pool")
                    self._check_version(self._child.ask(f"its start, before {doing}")["version"])
                return self._child.ask(doing, **request)
            except ChildError as error:
                self._child = None
                failures += 1
                if not self._is_closed:
                    note_failure(error, failures, self._settings.command)
        raise TrainingError("The pool of RASR children is closed.")

    def close(self) -> None:
        self._is_closed = True
        if self._child is not None:
            self._child.close()

    def _check_version(self, version: int) -> None:
        if version < self._settings.min_control_version:
            raise ConfigError(
                f"The RASR child has Python control version {version}, but "
                f"`minPythonControlVersion` is {self._settings.min_control_version}."
            )


class ChildPool:
    """The engine's `CriterionPool`: shares a batch's segments out among the children."""

    def __init__(self, settings: PoolSettings) -> None:
        self._slots = [_Slot(settings) for _ in range(settings.instances)]
        self._cache = AutomatonCache()

    def automata(self, names: Sequence[str]) -> list[Automaton]:
        found = {name: known for name in names if (known := self._cache.get(name))}
        missing = sorted(set(names) - found.keys())
        answers = self._start([{"name": name} for name in missing], [1] * len(missing))()
        for name, answer in zip(missing, answers, strict=True):
            found[name] = self._cache.put(name, Automaton(answer["edges"], answer["costs"]))
        return [found[name] for name in names]

    def submit(
        self, rows: Sequence[Segment], scores: Sequence[Array]
    ) -> Callable[[], list[tuple[float, Array] | None]]:
        requests = [
            {"name": row.name, "scores": values, "labels": row.targets.get("classes")}
            for row, values in zip(rows, scores, strict=True)
        ]
        wait = self._start(requests, [len(values) for values in scores])
        return lambda: [(a["loss"], a["gradient"]) if "gradient" in a else None for a in wait()]

    def close(self) -> None:
        for slot in self._slots:
            slot.close()

    def _start(
        self, requests: Sequence[dict[str, Any]], lengths: Sequence[int]
    ) -> Callable[[], list[dict[str, Any]]]:
        """Each free child takes the longest request that is left, which evens out their work."""
        queue = deque(sorted(range(len(requests)), key=lambda index: -lengths[index]))
        answers: dict[int, dict[str, Any]] = {}
        errors: list[Exception] = []

        def serve(slot: _Slot) -> None:
            with slot.lock:
                while not errors:
                    try:
                        index = queue.popleft()
                    except IndexError:
                        return
                    try:
                        answers[index] = slot.ask(requests[index])
                    except Exception as error:  # It is raised again by `wait`.
                        errors.append(error)

        slots = self._slots[: len(requests)]
        threads = [
            threading.Thread(target=serve, args=[s], name="pool", daemon=True) for s in slots
        ]
        for thread in threads:
            thread.start()

        def wait() -> list[dict[str, Any]]:
            for thread in threads:
                thread.join()
            if errors:
                raise errors[0]
            return [answers[index] for index in range(len(requests))]

        return wait
