"""Settings for where and how the network runs."""

import contextlib
import os
import re
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from sprint_bridge.nn.config.options import Options, option


@dataclass(frozen=True)
class DeviceSettings:
    """The devices that are asked for, and how workers join."""

    kind: str = "auto"  # auto, cpu or gpu
    indices: tuple[int, ...] | None = ()  # empty for one device, None for all
    mixed_precision: bool = option("mixed_precision", False)
    tensor_float_32: bool = option("tensor_float_32", False)
    bfloat16_products: bool = option("bfloat16_products", False)
    deterministic: bool = option("deterministic_train", False)
    distributed: bool | None = option("distributed", None)  # None joins only TF_CONFIG's cluster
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
        return options.fill(
            cls,
            kind=devices[0][0],
            indices=None if any(index in ("all", "*") for _, index in devices) else indices,
            worker_timeout_seconds=options.number("worker_timeout", 30, 1, 1e6),
        )


@dataclass(frozen=True)
class ScorerSettings:
    """The scorer's back end and prior."""

    prior_scale: float | None
    takes_samples: bool  # from RASR, in place of features
    backend: Literal["auto", "native", "tensorflow"] = option("scorer_backend", "auto")
    # Unless it is given, it is a system's own, or else float32.
    precision: Literal["float32", "float16", "int8"] = option("scorer_precision", "")
    prior_file: str = option("prior_file", "")
    trusts_code: bool = option("trust_code", False)

    @classmethod
    def read(cls, options: Options) -> "ScorerSettings":
        scale = options.number("prior_scale", 0, -100, 100) if options.has("prior_scale") else None
        given = options.choice("rasr_input", ("features", "samples"), "features")
        return options.fill(cls, prior_scale=scale, takes_samples=given == "samples")


@dataclass(frozen=True)
class OnnxSettings:
    """How to read an ONNX model. Whatever is empty is found out from the model."""

    layout: Literal["btf", "tbf", "bft", "tf", "bt"] = option("onnx_layout", "")
    lengths: str = option("onnx_lengths", "")
    output: str = option("forward_output_layer", "")
    output_lengths: str = option("onnx_output_lengths", "")
    kind: Literal["logits", "probabilities", "log_probabilities", "costs", "values"] = option(
        "onnx_output_kind", ""
    )


_is_one_of_many = ContextVar("is_one_of_many", default=False)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """For a thread of a pool that fills the cores already: models opened in it start no others."""
    token = _is_one_of_many.set(True)
    try:
        yield
    finally:
        _is_one_of_many.reset(token)


def cpu_threads() -> int:
    """Returns how many cores the job has booked: the affinity mask, capped by OMP_NUM_THREADS."""
    if _is_one_of_many.get():
        return 1
    has_mask = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_mask else os.cpu_count() or 1
    booked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(booked), cores) if booked.isdecimal() and int(booked) else cores
