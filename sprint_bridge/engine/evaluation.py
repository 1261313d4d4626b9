"""Scores the dev and eval sets, each worker its share."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from sprint_bridge.config.data import DataSettings
from sprint_bridge.data.batching import Batcher
from sprint_bridge.data.dataset import Dataset
from sprint_bridge.data.ordering import worker_share
from sprint_bridge.data.segment import Segment
from sprint_bridge.engine.metrics import Metrics
from sprint_bridge.engine.model import StagedModel
from sprint_bridge.engine.replicas import Replicas
from sprint_bridge.errors import TrainingError
from sprint_bridge.formats.message import decode, encode, read_message
from sprint_bridge.log import log

_IN_MEMORY_BYTES = 2**24


class Evaluator:
    """Scores `datasets` and the segments of `dev_fraction`, which wait on disk until then.

    `check_stop` is called before each segment, and raises to end the evaluation.
    """

    def __init__(
        self,
        settings: DataSettings,
        datasets: Mapping[str, Dataset],
        replicas: Replicas,
        check_stop: Callable[[], None],
    ) -> None:
        self._datasets = datasets
        self._replicas = replicas
        self._check_stop = check_stop
        self.set_names = [*datasets, "dev"] if settings.dev_fraction else [*datasets]
        self._held_out = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - see close
        self._held_out_count = 0

    def hold_out(self, segment: Segment) -> None:
        self._held_out.write(encode(segment.to_message()))
        self._held_out_count += 1

    def score(self, model: StagedModel, name: str, epoch: int, metrics: Metrics) -> Metrics:
        """Adds this worker's share of a set to `metrics`, and returns the sum over all workers."""
        step = model.step
        preparation = model.preparation
        batcher = Batcher(model.settings.data.eval_batches, step.layout)
        is_stored = name in self._datasets
        for segment in self._own_share(name, epoch) if is_stored else self._take_held_out():
            self._check_stop()
            if prepared := preparation.prepare(segment, metrics, training=False):
                batcher.add(prepared, metrics.skips)
            while batcher.has_batch():
                step.score(batcher.pop(), metrics)
        batcher.flush()
        while batcher.has_batch():
            step.score(batcher.pop(), metrics)
        total = sum_over_workers(metrics, self._replicas)
        if not total.frames and name == "dev" and model.settings.rates.control != "constant":
            raise TrainingError(
                "No segment of `dev` was scored, so it cannot steer the learning rate; skipped: "
                f"{total.listed_skips() or 'none'}. Check it, or `dev_fraction`."
            )
        if not total.frames:
            log.warning("No segment of `%s` was scored. Check it, or `dev_fraction`.", name)
        return total

    def close(self) -> None:
        self._held_out.close()

    def _own_share(self, name: str, epoch: int) -> Iterable[Segment]:
        """Short segments come first, which wastes the least padding."""
        rank = self._replicas.rank

        def choose(names: Sequence[str], lengths: Sequence[float] | None) -> list[int]:
            indices = sorted(range(len(names)), key=lambda i: 0 if lengths is None else lengths[i])
            return worker_share(indices, lengths, rank.index, rank.count)

        return (segment for _, segment in self._datasets[name].of_epoch(epoch).read(choose))

    def _take_held_out(self) -> Iterator[Segment]:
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
