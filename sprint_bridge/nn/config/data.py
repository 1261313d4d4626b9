"""Settings for ordering, preparing and batching segments."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sprint_bridge.nn.config.options import Options
from sprint_bridge.util.errors import ConfigError, did_you_mean

_BINNED = ("laplace", "sort_bin_shuffle", "sort_bin_shuffle_x2")
_ORDERS = ("default", "reverse", "random", "sorted", "sorted_reverse", *_BINNED)
_MAX_REPEATS = 1000


@dataclass(frozen=True)
class Order:
    """The order of segments in each pass over the corpus, and how many epochs make a pass."""

    kind: str = "default"
    bins: int = 2
    segments_per_bin: int = 0  # if set, it decides the number of bins
    full_epochs_per_seed: int = 1
    partitions: int = 1
    interleaves: bool = False  # a partition is every n-th segment, not a stretch of them
    seed_offset: int = 0
    fixed_seed: int | None = None
    repeats: int = 1

    def __post_init__(self) -> None:
        if self.repeats > (1 if self.partitions > 1 else _MAX_REPEATS):
            raise ConfigError(
                f"`repeat_epoch` is {self.repeats}, but must be at most {_MAX_REPEATS}, and 1 "
                "beside `partition_epoch`."
            )

    def seed(self, epoch: int) -> int:
        if self.fixed_seed is not None:
            return self.fixed_seed % 2**32
        full_epoch = (epoch - 1) // self.partitions
        return (full_epoch // self.full_epochs_per_seed + 1 + self.seed_offset) % 2**32

    def left_to_rasr(self) -> "Order":
        """Returns the order that keeps RASR's, and partitions it as `corpus.partition` does."""
        return replace(self, kind="default", full_epochs_per_seed=1, interleaves=True)

    @property
    def needs_lengths(self) -> bool:
        return self.kind not in ("default", "reverse", "random")

    @classmethod
    def parse(cls, text: str, partitions: int = 1) -> "Order":
        kind, *arguments = (part.strip() for part in text.split(":"))
        bins = arguments.pop(0) if kind in _BINNED and arguments else "2"
        epochs = arguments.pop(0) if kind in ("random", *_BINNED) and arguments else "1"
        is_valid = re.fullmatch(r"\.?[1-9][0-9]{0,5}:[1-9][0-9]{0,8}", f"{bins}:{epochs}")
        if kind not in _ORDERS or arguments or not is_valid:
            raise ConfigError(
                f"The order {text!r} (`batching`, `seq_ordering`) is unknown. It is one of "
                f"{', '.join(_ORDERS)}, as in `laplace:.100`.{did_you_mean(kind, _ORDERS)}"
            )
        order = cls(kind, full_epochs_per_seed=int(epochs), partitions=partitions)
        if bins.startswith("."):
            return replace(order, segments_per_bin=int(bins[1:]))
        return replace(order, bins=int(bins))


@dataclass(frozen=True)
class Chunking:
    """Cuts a segment into windows that may overlap."""

    size_frames: int
    step_frames: int
    min_frames: int = 0  # A further window needs more than this many frames to be left.

    def __post_init__(self) -> None:
        if not 0 < self.step_frames <= self.size_frames:
            raise ConfigError(
                f"The step of `chunking` is {self.step_frames}, but must be between 1 and its "
                f"size ({self.size_frames}), so that every frame is trained on."
            )

    @classmethod
    def read(cls, options: Options) -> "Chunking | None":
        value = options.structure("chunking", 0) or 0
        parts = re.split("[:;,]", value) if isinstance(value, str) else value
        parts = list(parts) if isinstance(parts, list | tuple) else [parts]
        try:
            # Dictionaries give a size for each stream; the targets' follow from the input's.
            size, *step = (int(p["data"] if isinstance(p, Mapping) else p) for p in parts)
        except (ValueError, TypeError, KeyError, OverflowError):
            raise options.wrong("chunking", '"size:step" in frames') from None
        if not size:
            return None
        step_frames = step[0] if step and step[0] else size
        return cls(size, step_frames, _min_chunk_frames(options, step_frames, parts[-1]))


@dataclass(frozen=True)
class BatchLimits:
    """How segments are cut and gathered into batches."""

    frames: float = 1  # padded: the longest row times the number of rows
    rows: float = math.inf
    chunking: Chunking | None = None
    max_lengths: Mapping[str, float] = field(default_factory=dict)  # by stream; "" is every one
    length_growth: float = 0.0
    drop_probability: float = 0.0
    shuffle: bool = False

    @classmethod
    def for_training(cls, options: Options) -> "BatchLimits":
        return cls(
            frames=_limit(options, "batch_size", 1),
            rows=_limit(options, "max_seqs", math.inf),
            chunking=Chunking.read(options),
            max_lengths=_max_lengths(options, "max_seq_length"),
            length_growth=options.number("inc_seq_length", 0.0),
            drop_probability=options.number("seq_drop", 0.0, 0, 1),
            shuffle=options.flag("shuffle_batches"),
        )

    @classmethod
    def for_evaluation(cls, options: Options) -> "BatchLimits":
        return cls(
            frames=_limit(options, "batch_size_eval", _limit(options, "batch_size", 1)),
            rows=_limit(options, "max_seqs_eval", _limit(options, "max_seqs", math.inf)),
            chunking=Chunking.read(options) if options.flag("chunk_eval") else None,
            max_lengths=_max_lengths(options, "max_seq_length_eval"),
        )


@dataclass(frozen=True)
class DataSettings:
    """What happens to segments between their source and the batches."""

    train_batches: BatchLimits
    eval_batches: BatchLimits
    buffer_bytes: int
    dev_fraction: float
    skip_bad_segments: bool
    skip_non_finite: bool
    subsample_alignment: bool

    @classmethod
    def read(cls, options: Options) -> "DataSettings":
        skip = options.choice("on_bad_segment", ("stop", "skip"), "stop") == "skip"
        return cls(
            train_batches=BatchLimits.for_training(options),
            eval_batches=BatchLimits.for_evaluation(options),
            buffer_bytes=int(options.number("buffer_megabytes", 16, 0, 2**20) * 2**20),
            dev_fraction=options.number("dev_fraction", 0.0, 0, 0.9),
            skip_bad_segments=skip,
            skip_non_finite=skip or not options.flag("stop_on_nonfinite_train_score", True),
            subsample_alignment=options.flag("subsample_alignment"),
        )


def _min_chunk_frames(options: Options, step_frames: int, steps: object) -> int:
    """`min_chunk_size` holds for each stream at its own rate, which its step tells."""
    by_stream = {"data": step_frames, **(steps if isinstance(steps, Mapping) else {})}
    if isinstance(options.structure("min_chunk_size"), Mapping):
        section = options.section("min_chunk_size")
        sizes = {key: section.integer(key, 0, 0) for key in section.values}
    else:
        sizes = dict.fromkeys(by_stream, options.integer("min_chunk_size", 0, 0))
    given = Options(by_stream, f"`chunking` of {options.origin}")
    frames = [
        n * step_frames // (given.integer(key, 0, 0) or step_frames) for key, n in sizes.items()
    ]
    return max(frames, default=0)


def _limit(options: Options, key: str, default: float) -> float:
    if isinstance(options.structure(key), Mapping):
        section = options.section(key)
        value = section.number("data", default)
        section.refuse_unread()
    else:
        value = options.number(key, default)
    return value if value > 0 else math.inf


def _max_lengths(options: Options, key: str) -> dict[str, float]:
    if isinstance(options.structure(key), Mapping):
        section = options.section(key)
        return {stream: section.number(stream, math.inf, 1) for stream in section.values}
    value = options.number(key, 0)
    return {"" if value > 0 else "classes": abs(value)} if value else {}
