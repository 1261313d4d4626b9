"""An ONNX network as a map from [T, D] to [T', C], which runs on noise show how to make."""

import numpy as np

from sprint_bridge.nn.backends.onnx.session import Session
from sprint_bridge.nn.config.runtime import OnnxSettings
from sprint_bridge.nn.graph.shape import Content, Shape
from sprint_bridge.nn.graph.timing import LengthRule, Timing
from sprint_bridge.util.arrays import TINY, Array
from sprint_bridge.util.errors import ConfigError, SegmentError

# Both are odd, and the usual strides divide their difference.
_SHORT_FRAMES = 121
_LONG_FRAMES = 361
_SLACK_FRAMES = 2  # of the output, for the ways in which layers round
_SUM_TOLERANCE = 5e-3  # enough for float16
_LAYOUTS = {2: ("tf",), 3: ("btf", "tbf", "bft")}
_SAMPLE_LAYOUTS = {2: ("bt",), 3: ("btf", "bft")}
_CONTENTS = {
    "logits": Content.LOGITS,
    "probabilities": Content.PROBABILITIES,
    "log_probabilities": Content.LOG_PROBABILITIES,
    "costs": Content.LOG_PROBABILITIES,
    "values": Content.VALUES,
}


class OnnxNetwork:
    """Finds layout, frame rate and kind of output. What is not evident must be in `settings`.

    Args:
        input_dim: that of a frame, if it is known; else 0.
        has_samples: whether a frame is samples, which the network may take in one row.

    Attributes:
        layout: the input's axes, as letters for batch, time and features.
        is_batch_major: whether input and output are both [B, T, F].
        kind: what the output holds, as `onnx_output_kind` names it.
        shape: that of the output, for a graph.
    """

    def __init__(
        self, session: Session, settings: OnnxSettings, input_dim: int, has_samples: bool
    ) -> None:
        self.session = session
        self._path = session.file.path
        layouts = self._fitting_layouts(settings.layout, input_dim, has_samples)
        noise = np.random.default_rng(0).normal(size=(_LONG_FRAMES, self.input_dim))
        try:
            self._choose_layout(layouts, noise[:_SHORT_FRAMES])
            runs = [self._raw(noise[:frames]) for frames in (_SHORT_FRAMES, _LONG_FRAMES)]
        except SegmentError as error:
            raise ConfigError(
                f"{error} Export it so that it takes any length, or set `onnx_layout`."
            ) from error
        self._axes = self._output_axes(runs[0][0].shape, runs[1][0].shape)
        self.is_batch_major = (self.layout, self._axes, self.takes_samples) == (
            "btf",
            (1, 2),
            False,
        )
        for output, length in runs if not settings.output_lengths else ():
            self._check_length(output.shape[self._axes[0]], length)
        short, long = (self._rows(*run) for run in runs)
        self.kind: str = settings.kind or self._evident_kind(long)
        if self.kind == "probabilities" and (long < 0).any():
            raise ConfigError(f"{self._path} gives negative values. Change `onnx_output_kind`.")
        timing = self._timing(len(short), len(long))
        self.shape = Shape((None, long.shape[1]), timing, _CONTENTS[self.kind])

    def __str__(self) -> str:
        session = self.session
        inputs, outputs = (
            " with ".join(f"`{port.name}`" for port in ports if port)
            for ports in (
                (session.features, session.lengths),
                (session.output, session.output_lengths),
            )
        )
        rate = f"stride {self.shape.timing.stride}"
        return f"{inputs} ({self.layout}) to {outputs} ({self.kind}, {rate})"

    def scores(self, features: Array) -> Array:
        """Maps [T, D] to a new [T', C]: logits if the output is a distribution, else its values."""
        rows = self._rows(*self._raw(features))
        expected = int(self.shape.timing.frames(len(features)))
        # A search would stretch them over the whole segment.
        if not len(rows) or abs(len(rows) - expected) > _SLACK_FRAMES:
            raise SegmentError(
                f"{self._path} gives {len(rows)} outputs for {len(features)} frames, where "
                f"{max(expected, 1)} are due. Split the segment if it is long, or leave it out."
            )
        rows = np.array(rows[: len(features)], np.float32, order="C")
        if self.kind == "probabilities":
            return np.asarray(np.log(np.maximum(rows, TINY)))
        if self.kind == "costs":
            np.negative(rows, out=rows)
        if self.shape.is_distribution:
            rows[rows == -np.inf] = np.log(TINY)
        return rows

    def _raw(self, features: Array) -> tuple[Array, int | None]:
        rows = features.reshape(-1, 1) if self.takes_samples else features
        return self.session.run(rows, self.layout)

    def _rows(self, output: Array, length: int | None) -> Array:
        rows = np.moveaxis(output, self._axes, (-2, -1))
        return rows.reshape(rows.shape[-2:])[:length]

    def _fitting_layouts(self, given: str, input_dim: int, has_samples: bool) -> list[str]:
        """Also sets `input_dim` and `takes_samples`."""
        port = self.session.features
        sizes = [size if isinstance(size, int) else 0 for size in port.shape]
        takes = f"{self._path} takes `{port.name}` of shape {port.shape}"
        if all(sizes):
            raise ConfigError(f"{takes}, a fixed length. Export it with a dynamic time axis.")
        is_narrow = max(sizes) <= 1 and (len(sizes) == 2 or 1 in sizes[1:])
        self.takes_samples = is_narrow and given not in ("tf", "tbf")
        if self.takes_samples and not has_samples:
            raise ConfigError(f"{takes}, so samples. Set `front_end` to the class `waveform`.")
        usual = (_SAMPLE_LAYOUTS if self.takes_samples else _LAYOUTS)[len(sizes)]
        if not self.takes_samples and max(sizes) <= 1 and not (given and input_dim):
            raise ConfigError(f"{takes}, which tells too little. Set `onnx_layout`, `num_inputs`.")
        axes = {layout: dict(zip(layout, sizes, strict=False)) for layout in usual}
        layouts = [
            layout
            for layout, size in axes.items()
            if given in ("", layout) and size.get("b", 0) <= 1 and not size["t"]
        ]
        if not layouts:
            remedy = "Change `onnx_layout`" if given else "Export it with a dynamic time axis"
            raise ConfigError(f"{takes}, which has a fixed length or other axes. {remedy}.")
        self.input_dim = input_dim if self.takes_samples else axes[layouts[0]]["f"] or input_dim
        return layouts

    def _choose_layout(self, layouts: list[str], noise: Array) -> None:
        """Time is the axis along which a frame bears on others; if none does, either will do."""
        self.layout = layouts[0]
        if len(layouts) == 1:
            return
        changed = noise.copy()
        changed[len(noise) // 2] += 3
        failure = None
        for layout in layouts:
            self.layout = layout
            try:
                before, after = (self._raw(features)[0] for features in (noise, changed))
            except SegmentError as error:
                # A length does not fit the wrong layout's batch, so that failure tells nothing.
                if layout == layouts[0] or not self.session.lengths:
                    failure = failure or error
                continue
            is_one_row_each = len(noise) in before.shape
            moved = np.count_nonzero(~np.isclose(before, after, equal_nan=True))
            if not is_one_row_each or moved > before.size // len(noise):
                return
        if failure:
            raise failure
        self.layout = layouts[0]

    def _output_axes(self, short: tuple[int, ...], long: tuple[int, ...]) -> tuple[int, int]:
        """Returns those of time and of the classes."""
        pairs = list(enumerate(zip(short, long, strict=False)))
        time = [axis for axis, (one, other) in pairs if one != other]
        classes = [axis for axis, (one, other) in pairs if one == other > 1]
        if len(time) != 1 or len(classes) != 1:
            raise ConfigError(
                f"`{self.session.output.name}` of {self._path} has shape {list(short)} for "
                f"{_SHORT_FRAMES} frames and {list(long)} for {_LONG_FRAMES}, but must have one "
                "axis of time and one of classes. Choose another by `forward_output_layer`."
            )
        return time[0], classes[0]

    def _check_length(self, rows: int, length: int | None) -> None:
        port = self.session.output_lengths
        if port and length is not None and abs(length - rows) > _SLACK_FRAMES:
            raise ConfigError(
                f"{self._path} gives {rows} rows, but {length} as `{port.name}`. Set "
                f"`onnx_output_lengths` to that if the other rows are padding, or to `none`."
            )

    def _timing(self, short: int, long: int) -> Timing:
        added = _LONG_FRAMES - _SHORT_FRAMES
        stride = round(added / max(long - short, 1))
        if long <= short or not stride or abs(added / stride - (long - short)) > 1:
            raise ConfigError(
                f"{self._path} gives {short} outputs for {_SHORT_FRAMES} frames and {long} for "
                f"{_LONG_FRAMES}, but its stride must be a whole number. Choose another output."
            )
        return Timing().then(LengthRule(offset=short * stride - _SHORT_FRAMES, divisor=stride))

    def _evident_kind(self, rows: Array) -> str:
        rows = rows.astype(np.float64)
        with np.errstate(all="ignore"):
            as_probabilities = {
                "probabilities": rows,
                "log_probabilities": np.exp(rows),
                "costs": np.exp(-rows),
            }
            for kind, values in as_probabilities.items():
                if values.min() >= 0 and np.abs(values.sum(axis=1) - 1).max() < _SUM_TOLERANCE:
                    return kind
        # With one sign only, they may as well be sigmoids, or costs that hold a prior.
        if rows.min() < 0 < rows.max():
            return "logits"
        raise ConfigError(
            f"{self._path} gives values from {rows.min():.3g} to {rows.max():.3g} that are no "
            f"distribution. Set `onnx_output_kind` to one of {', '.join(_CONTENTS)}."
        )
