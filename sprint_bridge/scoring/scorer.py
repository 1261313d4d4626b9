"""Segments to a layer's outputs, log posteriors or costs."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from sprint_bridge.arrays import TINY, Array
from sprint_bridge.config.runtime import cpu_threads
from sprint_bridge.data.frontend import apply_frontend, check_input_dim
from sprint_bridge.data.segment import Segment
from sprint_bridge.data.targets import TargetMaker
from sprint_bridge.errors import ConfigError, DataError
from sprint_bridge.formats.prior import floored, read_log_prior
from sprint_bridge.graph.demands import input_needs
from sprint_bridge.graph.graph import FEATURES
from sprint_bridge.graph.shape import Content
from sprint_bridge.kernels.rows import log_softmax_in_place
from sprint_bridge.log import log
from sprint_bridge.scoring.backends import open_backend
from sprint_bridge.scoring.loading import Model

DEFAULT_PRIOR_SCALE = 0.7
_BATCH_FRAMES = 4000


class Scorer:
    """Keeps only the packed weights, so the model that it was made from can be let go."""

    def __init__(self, model: Model, rasr_gpu: int = -1, keeps_bad_features: bool = True) -> None:
        """`keeps_bad_features` is for callers that cannot look at the features themselves."""
        self._keeps_bad_features = keeps_bad_features
        self.graph, self._settings, self._source = model.graph, model.settings, str(model)
        self.stored_log_prior = model.log_prior
        self._has_checkpoint = model.checkpoint is not None
        self.backend = open_backend(model, rasr_gpu)
        self.computation, self._threads = self.backend.computation, cpu_threads()
        output = self.computation.output_shape(self.graph.output)
        self.output_dim, self.content = output.dim, output.content
        needs = input_needs(self.computation)
        self._with_inputs = TargetMaker(needs, self.graph.vocabularies, model.speakers)
        log.info("Scoring %s on %s.", model, self.backend)

    @property
    def uses_context(self) -> bool:
        return self.computation.uses_context or self.graph.frontend.window > 1

    @property
    def gives_posteriors(self) -> bool:
        """Whether the layer is known to hold probabilities or their logarithm."""
        return self.content is not Content.VALUES

    def check_dimensions(self, input_dim: int, output_dim: int, output_key: str) -> None:
        """Compares with RASR's dimensions; zero stands for one that is not to be compared."""
        if self._settings.transform is None:
            self.computation.require_only_features("RASR sends only the features when it scores")
        if input_dim and self._settings.transform is None:
            check_input_dim(input_dim, self.graph.frontend, self.graph.input_dim, "RASR")
        if output_dim and output_dim != self.output_dim:
            raise ConfigError(
                f"RASR expects {output_dim} classes, but {self._source} has {self.output_dim} "
                f"outputs. Change RASR's {output_key}, or `num_outputs`."
            )

    def scaled_log_prior(self, classes: int) -> Array:
        """Returns what `costs` adds to each frame, [C], and logs where it is from."""
        settings = self._settings.scorer
        scale = DEFAULT_PRIOR_SCALE if settings.prior_scale is None else settings.prior_scale
        if not scale or not (settings.prior_file or self._has_checkpoint):
            log.info("No prior is applied.")
            return np.zeros(classes, np.float32)
        if settings.prior_file:
            prior = read_log_prior(settings.prior_file, classes)
        elif self.stored_log_prior is not None and len(self.stored_log_prior) == classes:
            prior = floored(self.stored_log_prior, f"The prior in {self._source}")
        else:
            raise ConfigError(
                f"{self._source} holds no prior for this output. Give `prior_file` (which "
                "`sprint-bridge priors` writes), or `prior_scale:0`."
            )
        origin = settings.prior_file or "stored in the checkpoint"
        log.info("sprint_bridge applies the prior %s at scale %g.", origin, scale)
        return np.asarray(scale * prior, np.float32)

    def log_posteriors(self, segment: Segment) -> Array:
        """Returns [T', C]."""
        return self._normalised(segment, self._run([segment])[0])

    def posteriors(self, segment: Segment) -> Array:
        """Returns [T', C], floored so that their logarithm is finite."""
        values = self.log_posteriors(segment)
        return np.maximum(np.exp(values, out=values), TINY, out=values)

    def costs(self, segment: Segment, scaled_log_prior: Array) -> Array:
        """Returns -log p(s|x) + scale * log p(s), as [T', C]."""
        return self._normalised(segment, self._run([segment])[0], -1.0, scaled_log_prior)

    def outputs(self, segment: Segment) -> Array:
        """Returns the layer's activations [T', C]. Probabilities are floored."""
        return self._activated(segment, self._run([segment])[0])

    def stream(self, segments: Iterable[Segment], as_log: bool) -> Iterator[tuple[Segment, Array]]:
        """Scores in batches, in order, and holds only one batch at a time."""
        finish = self._normalised if as_log else self._activated
        for batch in _batches(segments):
            for segment, values in zip(batch, self._run(batch), strict=True):
                yield segment, finish(segment, values)

    def _run(self, segments: Sequence[Segment]) -> list[Array]:
        return self.backend.run([self._inputs(segment) for segment in segments])

    def _inputs(self, segment: Segment) -> dict[str, Array]:
        graph = self.graph
        segment = apply_frontend(segment, graph.frontend, self._settings.transform, graph.input_dim)
        self.computation.check_length(segment.frames, segment.title)
        further = self._with_inputs(segment).targets
        by_frame = {
            key: np.full(self.computation.output_frames(f"data:{key}", segment.frames), values)
            for key, values in further.items()
            if values.ndim == 0
        }
        return {FEATURES: segment.features, **further, **by_frame}

    def _activated(self, segment: Segment, values: Array) -> Array:
        if not self.gives_posteriors:
            if not (finite := np.isfinite(values).all(axis=1)).all():
                raise self._not_finite(segment, int(finite.argmin()))
            return values
        values = self._normalised(segment, values)
        if self.content is Content.PROBABILITIES:
            np.maximum(np.exp(values, out=values), TINY, out=values)
        return values

    def _normalised(
        self, segment: Segment, values: Array, sign: float = 1.0, offset: Array | None = None
    ) -> Array:
        if not self.gives_posteriors:
            if np.any(self._activated(segment, values) < 0):
                raise ConfigError(
                    f"Layer `{self.graph.output}` gives negative values, but probabilities are "
                    "needed. Set `forward_output_layer` to a softmax."
                )
            scores = sign * np.log(np.maximum(values, TINY))
            return np.asarray(scores if offset is None else scores + offset)
        if (frame := log_softmax_in_place(values, sign, offset, self._threads)) is not None:
            raise self._not_finite(segment, frame)
        return values

    def _not_finite(self, segment: Segment, frame: int) -> DataError:
        problem = f"{segment.title} gets non-finite outputs from {self._source} at frame {frame}."
        if self._keeps_bad_features:
            folder = "." if os.access(".", os.W_OK) else None
            descriptor, path = tempfile.mkstemp(".npy", "non-finite-", folder)
            with open(descriptor, "wb") as file:
                np.save(file, segment.features)
            problem += f" Its features [time, dimension] are saved in {path}."
        return DataError(f"{problem} Check them, or try another `epoch`.")


def _batches(segments: Iterable[Segment]) -> Iterator[list[Segment]]:
    batch: list[Segment] = []
    longest = 0
    for segment in segments:
        longest = max(longest, segment.frames)
        if batch and (len(batch) + 1) * longest > _BATCH_FRAMES:
            yield batch
            batch, longest = [], segment.frames
        batch.append(segment)
    if batch:
        yield batch
