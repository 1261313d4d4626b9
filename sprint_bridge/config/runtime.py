"""Settings for where and how the network runs."""

import os
import re
from dataclasses import dataclass

from sprint_bridge.config.options import Options


@dataclass(frozen=True)
class DeviceSettings:
    """The devices that are asked for, and how workers join."""

    kind: str = "auto"  # auto, cpu or gpu
    indices: tuple[int, ...] | None = ()  # empty for one device, None for all
    mixed_precision: bool = False
    tensor_float_32: bool = False
    distributed: bool | None = None  # None joins only the cluster that TF_CONFIG describes
    worker_timeout_seconds: float = 30.0

    @classmethod
    def read(cls, options: Options) -> "DeviceSettings":
        names = [name for item in options.items("device") for name in str(item).split(",")]
        pattern = r"/?(auto|cpu|gpu|cuda):?([0-9]{1,4}|all|\*|x)?"
        matches = [re.fullmatch(pattern, name.strip().lower()) for name in names or ["auto"]]
        devices = [(m[1].replace("cuda", "gpu"), m[2] or "") for m in matches if m]
        if len(devices) < len(matches) or len({kind for kind, _ in devices}) > 1:
            raise options.wrong("device", "`cpu`, `gpu`, `gpu:1`, `gpu:0,gpu:1` or `gpu:all`")
        indices = tuple(dict.fromkeys(int(index) for _, index in devices if index.isdigit()))
        return cls(
            kind=devices[0][0],
            indices=None if any(index in ("all", "*") for _, index in devices) else indices,
            mixed_precision=options.flag("mixed_precision"),
            tensor_float_32=options.flag("tensor_float_32"),
            distributed=options.flag("distributed") if options.has("distributed") else None,
            worker_timeout_seconds=options.number("worker_timeout", 30, 1, 1e6),
        )


@dataclass(frozen=True)
class ScorerSettings:
    """The scorer's back end and prior."""

    backend: str = "auto"
    precision: str = "float32"
    prior_file: str = ""
    prior_scale: float | None = None
    trusts_code: bool = False
    takes_samples: bool = False  # from RASR, in place of features

    @classmethod
    def read(cls, options: Options) -> "ScorerSettings":
        return cls(
            options.choice("scorer_backend", ("auto", "native", "tensorflow"), cls.backend),
            options.choice("scorer_precision", ("float32", "float16", "int8"), cls.precision),
            options.text("prior_file"),
            options.number("prior_scale", 0, -100, 100) if options.has("prior_scale") else None,
            options.flag("trust_code"),
            options.choice("rasr_input", ("features", "samples"), "features") == "samples",
        )


def cpu_threads() -> int:
    """Returns how many cores the job has booked: the affinity mask, capped by OMP_NUM_THREADS."""
    has_mask = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_mask else os.cpu_count() or 1
    booked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(booked), cores) if booked.isdecimal() and int(booked) else cores
