"""The replay host with all the ways in which RASR calls; test_traces.py holds it to real ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.rasr.replay import ReplayHost
from sprint_bridge.util.arrays import Array


@dataclass(frozen=True)
class HostOptions:
    """The keys of RASR's config that change its calls."""

    target_mode: str = "target-alignment"
    python_order: bool = True
    with_lengths: bool = False
    counting_pass: bool = False
    segments: Sequence[str] | None = None  # corpus.segments.file
    partition: int = 1
    select_partition: int = 0
    buffer_frames: int = 65536
    mini_batch_frames: int = 0  # 0 is `buffer-type = utterance`
    shuffle: bool = False
    with_alignment: bool = True
    natural_pairing: bool = True
    allow_downsampling: bool = False
    dtype: type = np.float32
    weights: Callable[[Segment], Array] | None = None


class Host(ReplayHost):
    def train(
        self, config: str, order_config: str | None = None, options: HostOptions | None = None
    ) -> list[Array]:
        """Acts as `python-trainer`. Returns the posteriors [T, C] that the plugin gave."""
        if options is None and order_config is None:
            return super().train(config)
        options = options or HostOptions()
        segments = self._visit(config if order_config is None else order_config, options)
        results, started = [], False
        for segment in self._buffered(segments, options):
            if not started:
                started = True
                self._plugin.init(
                    inputDim=segment.features.shape[1],
                    outputDim=self._classes,
                    allowDownsampling=int(options.allow_downsampling),
                    config=config,
                    targetMode=options.target_mode,
                    cudaEnabled=0,
                    cudaActiveGpu=-1,
                )
            if (posteriors := self._feed(segment, options)) is not None:
                results.append(posteriors.T)
        if started:
            self._plugin.exit()
        return results

    def control(
        self, config: str, options: HostOptions | None = None, callback: Any = None
    ) -> None:
        """Acts as `action = python-control` with `iterate-corpus`."""
        options = options or HostOptions()
        control = self._control_object("NnTrainer.pythonControl", config, callback)
        for index, segment in enumerate(self._visit(config, options)):
            if index == 0:
                classes = self._classes if options.with_alignment else -1
                control.init_processing(input_dim=segment.features.shape[1], output_dim=classes)
            control.process_segment(
                name=segment.name,
                orthography=segment.texts.get("orth", "").encode(),
                speaker_name=segment.texts.get("speaker_name"),
                features=_matrix(segment.features, options),
                alignment=_alignment(segment, options),
                soft_alignment=None,
            )
        control.exit()

    def _visit(self, config: str, options: HostOptions) -> Iterator[Segment]:
        def order(names: list[str]) -> Any:
            info = None
            if options.with_lengths:
                segments = map(self._dataset.segment, names)
                info = {s.name: {"nframes": s.frames, "time": self._seconds(s)} for s in segments}
            corpus = names[0].partition("/")[0] if names else ""
            return self._plugin.getSegmentList(
                corpusName=corpus, segmentList=names, segmentsInfo=info, config=config
            )

        if options.counting_pass:
            for _ in order(self._names[::-1]):
                pass
        for index, name in enumerate(
            order(list(self._names)) if options.python_order else self._names
        ):
            is_listed = options.segments is None or name in options.segments
            if is_listed and index % options.partition == options.select_partition:
                yield self._dataset.segment(name)

    def _seconds(self, segment: Segment) -> float:
        described = self._dataset.corpus.get(segment.name or "")
        return described.end - described.start if described else segment.frames / 100

    def _buffered(self, segments: Iterator[Segment], options: HostOptions) -> Iterator[Segment]:
        size = options.mini_batch_frames
        if not size:
            fitting = (segment for segment in segments if segment.frames <= options.buffer_frames)
            yield from (self._frames(s, self._frame_order(s.frames, options)) for s in fitting)
            return

        def emptied(buffer: Segment, frames: int) -> Iterator[Segment]:
            order = self._frame_order(frames, options)
            return (self._frames(buffer, order[i : i + size]) for i in range(0, frames, size))

        held: list[Segment] = []
        for segment in segments:
            held = [_joined([*held, segment])]
            while held[0].frames >= options.buffer_frames:
                yield from emptied(held[0], options.buffer_frames)
                held = [self._frames(held[0], np.arange(options.buffer_frames, held[0].frames))]
        for rest in held:
            yield from emptied(rest, rest.frames)

    def _frame_order(self, frames: int, options: HostOptions) -> Array:
        return (
            np.random.default_rng(frames).permutation(frames)
            if options.shuffle
            else np.arange(frames)
        )

    def _frames(self, segment: Segment, order: Array) -> Segment:
        # A subsampled alignment has no frame-by-frame order to follow.
        targets = {
            k: v[order] if len(v) == segment.frames else v for k, v in segment.targets.items()
        }
        return segment.replace(features=segment.features[order], targets=targets)

    def _feed(self, segment: Segment, options: HostOptions) -> Array | None:
        plugin, mode, texts = self._plugin, options.target_mode, segment.texts
        weights = None if options.weights is None else options.weights(segment)
        features, alignment = _matrix(segment.features, options), _alignment(segment, options)
        common = {"features": features, "weights": weights, "segmentName": segment.name}
        if mode == "target-alignment":
            plugin.feedInputAndTargetAlignment(targetAlignment=alignment, **common)
        elif mode == "target-generic":
            speaker = {key: texts.get(key) for key in ("speaker_name", "speaker_gender")}
            plugin.feedInputAndTarget(
                alignment=alignment, orthography=texts.get("orth"), **speaker, **common
            )
        elif mode == "target-segment-orth":
            plugin.feedInputAndTargetSegmentOrth(targetSegmentOrth=texts.get("orth"), **common)
        elif mode == "unsupervised":
            plugin.feedInputUnsupervised(**common)
        elif mode == "forward-only":
            return np.asarray(plugin.feedInputForwarding(**common))
        else:
            posteriors = np.asarray(plugin.feedInput(**common))
            self._judge(posteriors, segment.targets["classes"], weights, options)
            return posteriors
        return None

    def _judge(
        self, posteriors: Array, labels: Array, weights: Array | None, options: HostOptions
    ) -> None:
        """RASR's cross-entropy criterion."""
        scale = np.ones(len(labels)) if weights is None else weights
        is_label = np.arange(len(posteriors))[:, None] == labels
        signal = posteriors - is_label if options.natural_pairing else -(is_label / posteriors)
        self._plugin.finishError(
            error=float(-scale @ np.log(posteriors[labels, np.arange(len(labels))])),
            errorSignal=_matrix((signal * scale).T, options),
            naturalPairingType="softmax" if options.natural_pairing else None,
        )


def _matrix(frames: Array, options: HostOptions) -> Array:
    """Turns [T, D] into a fresh (D, T) in Fortran order."""
    return np.array(frames, options.dtype, order="C").T


def _alignment(segment: Segment, options: HostOptions) -> Array | None:
    labels = segment.targets.get("classes") if options.with_alignment else None
    return None if labels is None else labels.astype(np.uint32)


def _joined(segments: Sequence[Segment]) -> Segment:
    targets = {
        key: np.concatenate([s.targets[key] for s in segments]) for key in segments[0].targets
    }
    return Segment(None, np.concatenate([segment.features for segment in segments]), targets)
