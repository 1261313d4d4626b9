"""Chooses the devices and kernels, and sets TensorFlow up for them before its first use."""

import functools
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sprint_bridge.nn.backends.tensorflow.allocator import keep_freed_memory
from sprint_bridge.nn.backends.tensorflow.forks import claim_tensorflow
from sprint_bridge.nn.backends.tensorflow.framework import tf
from sprint_bridge.nn.backends.tensorflow.importing import without_notices
from sprint_bridge.nn.backends.tensorflow.scope import ComputeOptions
from sprint_bridge.nn.config.runtime import DeviceSettings, cpu_threads
from sprint_bridge.nn.kernels.library import WHY_MISSING, instruction_set
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import log

_CPU_INFO = Path("/proc/cpuinfo")
_looking_for_gpus = threading.Lock()


@dataclass(frozen=True)
class Placement:
    """The devices that a job runs on, and how it computes there."""

    kind: str  # CPU or GPU
    indices: tuple[int, ...]  # among the machine's devices of that kind
    compute: ComputeOptions
    tensor_float_32: bool = False  # whether float32 products keep only ten bits of mantissa
    visible: tuple[int, ...] = ()  # the indices that TensorFlow sees, if it sees others too

    @property
    def devices(self) -> list[str]:
        """TensorFlow numbers the visible devices from 0."""
        visible = sorted(self.visible or self.indices)
        return [f"/{self.kind}:{visible.index(index)}" for index in self.indices]

    def __str__(self) -> str:
        names = ", ".join(f"{self.kind} {index}" for index in self.indices)
        threads = f" with {self.compute.threads} threads" if self.kind == "CPU" else ""
        kernel = {
            "cudnn": "cuDNN",
            "native": f"native ({instruction_set()})",
            "keras": f"Keras, because {WHY_MISSING}",
        }[self.compute.lstm]
        precision = self.compute.dtype + (" with TF32" if self.tensor_float_32 else "")
        precision += " with products in bfloat16" if self.compute.bfloat16_products else ""
        return f"TensorFlow on {names}{threads} in {precision}; LSTM kernel: {kernel}"


def choose(settings: DeviceSettings, gpu_count: int, default_gpu: int = -1) -> Placement:
    """`default_gpu` serves where `device` gives no number. If it is negative, the first does."""
    if settings.kind == "cpu" or not gpu_count:
        count = len(settings.indices or [0]) if settings.kind == "cpu" else 1
        lstm = "native" if instruction_set() else "keras"
        threads = max(cpu_threads() // count, 1)
        in_bfloat16 = settings.bfloat16_products and _multiplies_bfloat16()
        compute = ComputeOptions(lstm, "float32", threads, bfloat16_products=in_bfloat16)
        return Placement("CPU", tuple(range(count)), compute)
    indices = tuple(range(gpu_count)) if settings.indices is None else settings.indices
    indices = indices or (max(default_gpu, 0),)
    if max(indices) >= gpu_count:
        raise ConfigError(
            f"GPU {max(indices)} is asked for, but TensorFlow sees {gpu_count}, numbered from 0. "
            "Change `device` or CUDA_VISIBLE_DEVICES."
        )
    dtype = "float16" if settings.mixed_precision else "float32"
    compute = ComputeOptions("cudnn", dtype, cpu_threads())
    return Placement("GPU", indices, compute, settings.tensor_float_32)


def _multiplies_bfloat16() -> bool:
    """Without these instructions, and oneDNN to use them, bfloat16 is far slower than float32."""
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1").lower() in ("0", "false"):
        return False
    return _CPU_INFO.exists() and "avx512_bf16" in _CPU_INFO.read_text().split()


def set_up_training(settings: DeviceSettings, rasr_gpu: int, local_rank: int | None) -> Placement:
    """`local_rank` is a worker's place among those of its machine, which share out the GPUs."""
    count = len(find_gpus())
    if settings.kind == "gpu" and not count:
        reason = " ".join(_errors_of_first_look()) or "TF_CPP_MIN_LOG_LEVEL=0 shows why"
        raise ConfigError(
            f"`device` asks for a GPU, but TensorFlow finds none ({reason}). "
            'To train on the CPU, set `device = "cpu"`.'
        )
    return set_up(settings, rasr_gpu if local_rank is None else local_rank % max(count, 1))


def make_deterministic(seed: int) -> None:
    """Has all operations give the same result each time, for the rest of the process."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuDNN's LSTM needs that too.
    tf.random.set_seed(seed)  # Random operations in a user's code would now fail without one.
    tf.config.experimental.enable_op_determinism()


def set_up(settings: DeviceSettings, default_gpu: int = -1) -> Placement:
    gpus = find_gpus()
    placement = choose(settings, len(gpus), default_gpu)
    if placement.kind == "CPU":
        keep_freed_memory()
    else:
        tf.config.experimental.enable_tensor_float_32_execution(placement.tensor_float_32)
    try:
        _configure(placement, gpus)
    except RuntimeError:
        log.info("TensorFlow is in use already, and keeps its threads and its hold on devices.")
        return _among_present_devices(placement, gpus)
    return placement


def find_gpus() -> list[Any]:
    """Comes before any use of TensorFlow, which would log an error if there are none."""
    claim_tensorflow()
    with _looking_for_gpus:
        _errors_of_first_look()
    return list(tf.config.list_physical_devices("GPU"))


@functools.cache
def _errors_of_first_look() -> list[str]:
    """TensorFlow logs the lack of a GPU as an error, which it is only if one is asked for."""
    with without_notices() as errors:
        tf.config.list_physical_devices("GPU")
    return errors


def _configure(placement: Placement, gpus: Sequence[Any]) -> None:
    """Raises a RuntimeError if TensorFlow has been used with another set-up."""
    chosen = [gpus[index] for index in placement.indices] if placement.kind == "GPU" else []
    tf.config.set_visible_devices(chosen, "GPU")
    for gpu in chosen:
        tf.config.experimental.set_memory_growth(gpu, True)
    tf.config.threading.set_intra_op_parallelism_threads(cpu_threads())
    # Replicas wait for each other inside operations, so each needs a thread of its own.
    replicas = len(placement.indices)
    tf.config.threading.set_inter_op_parallelism_threads(max(min(cpu_threads(), 4), replicas))
    if placement.kind == "CPU" and replicas > 1:
        (cpu,) = tf.config.list_physical_devices("CPU")
        parts = [tf.config.LogicalDeviceConfiguration() for _ in placement.indices]
        tf.config.set_logical_device_configuration(cpu, parts)


def _among_present_devices(placement: Placement, gpus: Sequence[Any]) -> Placement:
    if placement.kind == "GPU":
        visible = tuple(gpus.index(gpu) for gpu in tf.config.get_visible_devices("GPU"))
    else:
        visible = tuple(range(len(tf.config.list_logical_devices("CPU"))))
    if hidden := set(placement.indices) - set(visible):
        raise ConfigError(
            f"`device` asks for {placement.kind} {min(hidden)}, but TensorFlow has been set up "
            "without it earlier in this process. Change `device`, or use a process of its own."
        )
    return replace(placement, visible=visible)
