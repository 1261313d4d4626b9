"""The server's queue of scoring jobs and their results, all bounded. It knows no HTTP."""

import asyncio
import secrets
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from sprint_bridge.arrays import Array
from sprint_bridge.data.frontend import check_input_dim
from sprint_bridge.data.segment import Segment
from sprint_bridge.errors import BridgeError
from sprint_bridge.scoring.scorer import Scorer

_DELIVERED_KEPT = 32


@dataclass(frozen=True)
class ServerLimits:
    body_bytes: int = 2**25
    frames: int = 20_000
    queue: int = 64
    result_bytes: int = 2**30
    result_seconds: float = 300.0


class Refusal(Exception):  # noqa: N818 - an answer, not a fault of the server
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Job:
    name: str | None
    outcome: asyncio.Future[Array | Exception]
    size: int
    finished_at: float | None = None


class Jobs:
    """Used from the event loop alone; one other thread scores."""

    def __init__(self, scorer: Scorer, limits: ServerLimits) -> None:
        self._scorer, self._limits = scorer, limits
        self._executor = ThreadPoolExecutor(1)
        self._jobs: dict[str, Job] = {}
        self._finished: deque[str] = deque()
        self._delivered: deque[str] = deque()
        self._bytes = self.waiting = 0

    def submit(self, segment: Segment) -> str:
        limits, graph = self._limits, self._scorer.graph
        size = segment.frames * self._scorer.output_dim * 4 + len(segment.name or "") + 2048
        if segment.frames > limits.frames or size > limits.result_bytes:
            most = min(limits.frames, limits.result_bytes // (self._scorer.output_dim * 4))
            raise Refusal(413, f"{segment.frames} frames are over the limit of {most}.")
        try:
            segment = segment.checked()
            if not graph.frontend.needs_transform:
                check_input_dim(
                    segment.features.shape[1], graph.frontend, graph.input_dim, "The request"
                )
        except BridgeError as error:
            raise Refusal(400, str(error)) from None
        self.expire()
        while self._delivered and self._bytes + size > limits.result_bytes:
            self._forget(self._delivered.popleft())
        if self.waiting >= limits.queue or self._bytes + size > limits.result_bytes:
            raise Refusal(429, "The queue is full. Fetch your results, and try again.")
        key = secrets.token_hex(16)
        outcome = asyncio.get_running_loop().run_in_executor(self._executor, self._score, segment)
        self._jobs[key] = Job(segment.name, outcome, size)
        self._bytes, self.waiting = self._bytes + size, self.waiting + 1
        outcome.add_done_callback(lambda _: self._note_finished(key))
        return key

    async def result(self, key: str, wait_seconds: float) -> tuple[str | None, Array | None]:
        """Returns the job's name, and its outputs if it finishes within `wait_seconds`."""
        self.expire()
        if (job := self._jobs.get(key)) is None:
            raise Refusal(404, "There is no such result, or it has expired.")
        await asyncio.wait([job.outcome], timeout=wait_seconds)
        if not job.outcome.done():
            return job.name, None
        # A few delivered results stay, for a client whose connection broke.
        if key not in self._delivered:
            self._delivered.append(key)
        if len(self._delivered) > _DELIVERED_KEPT:
            self._forget(self._delivered.popleft())
        if isinstance(outcome := job.outcome.result(), Exception):
            raise Refusal(400 if isinstance(outcome, BridgeError) else 500, str(outcome))
        return job.name, outcome

    def expire(self) -> None:
        oldest = time.monotonic() - self._limits.result_seconds
        while self._finished:
            job = self._jobs.get(self._finished[0])
            if job is not None and (job.finished_at or 0) > oldest:
                return
            self._forget(self._finished.popleft())

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _score(self, segment: Segment) -> Array | Exception:
        try:
            return self._scorer.outputs(segment)
        except Exception as error:  # One bad job must not end the server.
            return error.with_traceback(None)

    def _note_finished(self, key: str) -> None:
        self.waiting -= 1
        if job := self._jobs.get(key):
            job.finished_at = time.monotonic()
            self._finished.append(key)

    def _forget(self, key: str) -> None:
        if job := self._jobs.pop(key, None):
            self._bytes -= job.size
