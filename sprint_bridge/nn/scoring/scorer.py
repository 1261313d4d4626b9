"""Segments to a layer's outputs, log posteriors or costs."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from sprint_bridge.nn.config.runtime import cpu_threads
from sprint_bridge.nn.data.preprocessing import preprocessed
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.targets import TargetMaker
from sprint_bridge.nn.graph.demands import appended_inputs, check_sent_dim, input_needs
from sprint_bridge.nn.graph.graph import FEATURES
from sprint_bridge.nn.graph.shape import Content
from sprint_bridge.nn.kernels.rows import log_softmax_in_place
from sprint_bridge.nn.scoring.backends import open_backend
from sprint_bridge.nn.scoring.loading import ModelSource
from sprint_bridge.util.arrays import TINY, Array
from sprint_bridge.util.errors import ConfigError, DataError, some_of
from sprint_bridge.util.log import log

_BATCH_FRAMES = 4000


class Scorer:
    """Keeps only the packed weights, so the model that it was made from can be let go."""

    def __init__(
        self, model: ModelSource, rasr_gpu: int = -1, keeps_bad_features: bool = True
    ) -> None:
        """`keeps_bad_features` is for callers that cannot look at the features themselves."""
        self._keeps_bad_features = keeps_bad_features
        self.graph = model.graph
        self._settings = model.settings
        self._source = str(model)
        self.backend = open_backend(model, rasr_gpu)
        self.computation = self.backend.computation
        self._threads = cpu_threads()
        output = self.computation.output_shape(self.graph.output)
        self.output_dim = output.dim
        self.content = output.content
        needs = input_needs(self.computation)
        self._appended = appended_inputs(model.settings, self.computation)
        self._with_inputs = TargetMaker(needs, self.graph.vocabularies, model.speakers)
        log.info("Scoring %s on %s.", model, self.backend)

    @property
    def uses_context(self) -> bool:
        return self.computation.uses_context or self.graph.preprocessing.window > 1

    @property
    def gives_posteriors(self) -> bool:
        """Whether the layer is known to hold logits, probabilities or their logarithm."""
        return self.content is not Content.VALUES

    def check_dimensions(self, input_dim: int, output_dim: int, output_key: str) -> None:
        """Compares with RASR's dimensions; zero stands for one that is not to be compared."""
        if self._settings.scorer.takes_samples and self._settings.transform is None:
            self.computation.require_only_features("RASR sends only samples")
        if input_dim:
            self.check_input_dim(input_dim, "RASR")
        if output_dim and output_dim != self.output_dim:
            raise ConfigError(
                f"RASR expects {output_dim} classes, but {self._source} has {self.output_dim} "
                f"outputs. Change RASR's {output_key}, or `num_outputs`."
            )

    def check_input_dim(self, dim: int, source: str) -> None:
        """Refuses frames of `dim` values, which come from `source` without any targets."""
        check_sent_dim(self._settings, self.computation, dim, source)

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

    def costs_of_posteriors(self, posteriors: Array, scaled_log_prior: Array) -> Array:
        """The same for probabilities [T, C] from a user's own code."""
        return _logarithm(posteriors, -1.0, scaled_log_prior)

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
        inputs = [self._inputs(segment) for segment in segments]
        try:
            return self.backend.run(inputs)
        except DataError as error:  # A back end knows no names.
            if names := some_of(segment.name for segment in segments if segment.name):
                error.args = (f"For {names}: {error}",)
            raise

    def _inputs(self, segment: Segment) -> dict[str, Array]:
        graph = self.graph
        segment = preprocessed(
            self._appended.split(segment),
            graph.preprocessing,
            self._settings.transform,
            graph.input_dim,
        )
        self.computation.check_length(segment.frames, segment.title)
        further = self._with_inputs(segment).targets
        by_frame = {
            key: np.full(self.computation.output_frames(f"data:{key}", segment.frames), values)
            for key, values in further.items()
            if values.ndim == 0
        }
        return {FEATURES: segment.features, **further, **by_frame}

    def _activated(self, segment: Segment, values: Array) -> Array:
        if self.content in (Content.VALUES, Content.LOGITS):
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
            return _logarithm(values, sign, offset)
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


def scaled_log_prior(model: ModelSource, classes: int) -> Array:
    """Returns what costs add to each frame, [C], and logs where it is from."""
    scale = model.prior_scale
    is_random = model.path is None and model.settings.loading.allow_random
    if not scale or (is_random and not (model.prior_file or model.settings.scorer.prior_scale)):
        log.info("No prior is applied.")
        return np.zeros(classes, np.float32)
    if (prior := model.log_prior(classes)) is None:
        raise ConfigError(
            f"{model} holds no prior for this output. Give `prior_file` (which "
            "`sprint-bridge priors` writes), or `prior_scale:0`."
        )
    origin = model.prior_file or "stored in the checkpoint"
    log.info("sprint_bridge applies the prior %s at scale %g.", origin, scale)
    return np.asarray(scale * prior, np.float32)


def _logarithm(probabilities: Array, sign: float, offset: Array | None) -> Array:
    scores = sign * np.log(np.maximum(probabilities, TINY))
    return np.ascontiguousarray(scores if offset is None else scores + offset)


def _batches(segments: Iterable[Segment]) -> Iterator[list[Segment]]:
    batch: list[Segment] = []
    longest = 0
    for segment in segments:
        longest = max(longest, segment.frames)
        if batch and (len(batch) + 1) * longest > _BATCH_FRAMES:
            yield batch
            batch = []
            longest = segment.frames
        batch.append(segment)
    if batch:
        yield batch
