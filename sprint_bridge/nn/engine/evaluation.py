"""Scores the dev and eval sets, each worker its share."""

import contextlib
import tempfile
from collections.abc import Generator, Iterator, Mapping, Sequence

from sprint_bridge.nn.config.data import DataSettings
from sprint_bridge.nn.data.batching import Batch, Batcher
from sprint_bridge.nn.data.dataset import Dataset
from sprint_bridge.nn.data.ordering import worker_share
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.engine.model import StagedModel
from sprint_bridge.nn.engine.preparation import Preparation
from sprint_bridge.nn.engine.replicas import Replicas
from sprint_bridge.nn.engine.step import Waiting
from sprint_bridge.nn.io.message import decode, encode, read_message
from sprint_bridge.util.errors import SegmentError, TrainingError
from sprint_bridge.util.log import log

_IN_MEMORY_BYTES = 2**24


class Evaluator:
    """Scores `datasets` and the segments of `dev_fraction`, which wait on disk until then.

    `reading` surrounds the reading of each segment, and raises to end the evaluation.
    """

    def __init__(
        self,
        settings: DataSettings,
        datasets: Mapping[str, Dataset],
        replicas: Replicas,
        reading: Waiting,
    ) -> None:
        self._datasets = datasets
        self._replicas = replicas
        self._reading = reading
        self.set_names = [*datasets, "dev"] if settings.dev_fraction else [*datasets]
        self._held_out = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - see close
        self._held_out_count = 0
        self._checked_demands: object = None

    def hold_out(self, segment: Segment) -> None:
        try:
            self._held_out.write(encode(segment.to_message()))
        except OSError as error:
            raise TrainingError(
                f"Cannot keep {segment.name!r} of `dev_fraction` in {tempfile.gettempdir()}: "
                f"{error.strerror}. Set TMPDIR to a folder with room."
            ) from error
        self._held_out_count += 1

    def check(self, model: StagedModel, epoch: int) -> None:
        """Reads the stored sets without scoring them, so that what they lack costs no epoch.

        It does so again only for a network that demands other things of them.
        """
        step = model.step
        needs = [(need.key, need.stream, need.stride) for need in step.layout.needs]
        if (demands := (needs, step.needs_automata, type(step))) == self._checked_demands:
            return
        self._checked_demands = demands
        for name in self._datasets:
            metrics = Metrics()
            for batch in self._batches(model, model.trial_preparation(), name, epoch, metrics):
                step.check_scorable(batch)
                metrics.frames += sum(row.frames for row in batch)
            self._total(model, name, metrics)

    def score(self, model: StagedModel, name: str, epoch: int, metrics: Metrics) -> Metrics:
        """Adds this worker's share of a set to `metrics`, and returns the sum over all workers."""
        for batch in self._batches(model, model.preparation, name, epoch, metrics):
            model.step.score(batch, metrics)
        return self._total(model, name, metrics)

    def close(self) -> None:
        self._held_out.close()

    def _batches(
        self, model: StagedModel, preparation: Preparation, name: str, epoch: int, metrics: Metrics
    ) -> Iterator[Batch]:
        batcher = Batcher(model.settings.data.eval_batches, model.step.layout)
        segments = self._own_share(name, epoch) if name in self._datasets else self._take_held_out()
        with contextlib.closing(segments):
            while True:
                try:
                    with self._reading():
                        if (segment := next(segments, None)) is None:
                            break
                        prepared = preparation.prepare(segment, metrics, training=False)
                except SegmentError as error:
                    raise SegmentError(f"In `{name}`: {error}", error.reason) from error
                if prepared:
                    batcher.add(prepared, metrics.skips)
                while batcher.has_batch():
                    yield batcher.pop()
        batcher.flush()
        while batcher.has_batch():
            yield batcher.pop()

    def _total(self, model: StagedModel, name: str, metrics: Metrics) -> Metrics:
        total = sum_over_workers(metrics, self._replicas)
        if not total.frames and name == "dev" and model.settings.rates.control != "constant":
            raise TrainingError(
                "No segment of `dev` can be scored, so it cannot steer the learning rate; skipped: "
                f"{total.listed_skips() or 'none'}. Check it, or `dev_fraction`."
            )
        if not total.frames:
            log.warning("No segment of `%s` can be scored. Check it, or `dev_fraction`.", name)
        return total

    def _own_share(self, name: str, epoch: int) -> Generator[Segment, None, None]:
        """Short segments come first, which wastes the least padding."""
        rank = self._replicas.rank

        def choose(names: Sequence[str], lengths: Sequence[float] | None) -> list[int]:
            indices = sorted(range(len(names)), key=lambda i: 0 if lengths is None else lengths[i])
            return worker_share(indices, lengths, rank.index, rank.count)

        return (segment for _, segment in self._datasets[name].of_epoch(epoch).read(choose))

    def _take_held_out(self) -> Generator[Segment, None, None]:
        self._held_out.seek(0)
        for _ in range(self._held_out_count):
            yield Segment.from_message(read_message(self._held_out.read))
        self._held_out.seek(0)
        self._held_out_count = 0


def sum_over_workers(metrics: Metrics, replicas: Replicas) -> Metrics:
    total = Metrics()
    for payload in replicas.gather(encode(metrics.to_message())):
        part = Metrics.from_message(decode(payload))
        total.add(part.sums, part.posterior_sum, part.frames)
        total.skips += part.skips
    return total
