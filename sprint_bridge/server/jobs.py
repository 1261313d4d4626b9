"""The server's queue of scoring jobs and their results, all bounded. It knows no HTTP."""

import asyncio
import contextlib
import secrets
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.scoring.scorer import Scorer
from sprint_bridge.server.limits import Refusal, ServerLimits
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import BridgeError

Value = TypeVar("Value")

_DELIVERED_KEPT = 32


@dataclass(frozen=True)
class Result:
    """A job's outputs [T, C], or None while it waits."""

    key: str
    name: str | None
    outputs: Array | None


@dataclass
class _Job:
    """Its `size` in bytes counts against the limit while the table or any client holds it."""

    name: str | None
    outcome: asyncio.Future[Array | Exception]
    size: int
    holders: int = 1


class Jobs:
    """Used from the event loop alone. One other thread scores, and a few more transcribe."""

    def __init__(self, scorer: Scorer, limits: ServerLimits) -> None:
        self._scorer = scorer
        self._limits = limits
        self._executor = ThreadPoolExecutor(1)
        # An hour of audio takes minutes, for which short requests should not wait.
        self._transcribers = ThreadPoolExecutor(limits.transcriptions)
        self._jobs: dict[str, _Job] = {}
        self._expiries: dict[str, asyncio.TimerHandle] = {}
        self._delivered: list[str] = []
        self._bytes = 0
        self.waiting = 0

    def submit(self, segment: Segment) -> str:
        limits = self._limits
        size = segment.frames * self._scorer.output_dim * 4 + len(segment.name or "") + 2048
        if segment.frames > limits.frames or size > limits.result_bytes:
            max_frames = min(limits.frames, limits.result_bytes // (self._scorer.output_dim * 4))
            raise Refusal(413, f"{segment.frames} frames are over the limit of {max_frames}.")
        try:
            segment = segment.checked()
            self._scorer.check_input_dim(segment.features.shape[1], "The request")
        except BridgeError as error:
            raise Refusal(400, str(error)) from None
        self._make_room(size)
        key = secrets.token_hex(16)
        outcome = asyncio.get_running_loop().run_in_executor(self._executor, self._score, segment)
        self._jobs[key] = _Job(segment.name, outcome, size)
        self._bytes += size
        self.waiting += 1
        outcome.add_done_callback(lambda _: self._note_finished(key))
        return key

    async def run(self, work: Callable[[threading.Event], Value]) -> Value:
        """Waits its turn for a transcription.

        If its client leaves, work that waits is dropped, and work that runs finds its event set.
        """
        self._make_room(0)
        self.waiting += 1
        # The executor keeps a cancelled call until its turn, so that must not hold the upload.
        held = [work]
        del work
        is_unwanted = threading.Event()
        try:
            return await asyncio.get_running_loop().run_in_executor(
                self._transcribers, lambda: held.pop()(is_unwanted)
            )
        except BridgeError as error:
            raise Refusal(400, str(error)) from None
        finally:
            is_unwanted.set()
            held.clear()
            self.waiting -= 1

    @contextlib.asynccontextmanager
    async def delivering(self, key: str, wait_seconds: float) -> AsyncIterator[Result]:
        """Lends a result to a block that sends it. It is delivered only if the block succeeds."""
        if (job := self._jobs.get(key)) is None:
            raise Refusal(404, "There is no such result, or it has expired.")
        job.holders += 1
        try:
            await asyncio.wait([job.outcome], timeout=wait_seconds)
            outcome = job.outcome.result() if job.outcome.done() else None
            if isinstance(outcome, Exception):
                self._note_delivered(key)
                raise Refusal(400 if isinstance(outcome, BridgeError) else 500, str(outcome))
            yield Result(key, job.name, outcome)
            if outcome is not None:
                self._note_delivered(key)
        finally:
            self._release(job)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
        self._transcribers.shutdown(cancel_futures=True)

    def _make_room(self, size: int) -> None:
        limits = self._limits
        while self._delivered and self._bytes + size > limits.result_bytes:
            self._forget(self._delivered[0])
        if self.waiting >= limits.queue or self._bytes + size > limits.result_bytes:
            raise Refusal(429, "The queue is full. Fetch your results, and try again.")

    def _score(self, segment: Segment) -> Array | Exception:
        try:
            return self._scorer.outputs(segment)
        except Exception as error:  # One bad job must not end the server.
            return error.with_traceback(None)

    def _note_finished(self, key: str) -> None:
        self.waiting -= 1
        loop = asyncio.get_running_loop()
        self._expiries[key] = loop.call_later(self._limits.result_seconds, self._forget, key)

    def _note_delivered(self, key: str) -> None:
        # A few delivered results stay, for a client whose connection broke at the last moment.
        if key in self._jobs and key not in self._delivered:
            self._delivered.append(key)
        if len(self._delivered) > _DELIVERED_KEPT:
            self._forget(self._delivered[0])

    def _forget(self, key: str) -> None:
        if key in self._delivered:
            self._delivered.remove(key)
        if expiry := self._expiries.pop(key, None):
            expiry.cancel()
        if job := self._jobs.pop(key, None):
            self._release(job)

    def _release(self, job: _Job) -> None:
        job.holders -= 1
        if not job.holders:
            self._bytes -= job.size
