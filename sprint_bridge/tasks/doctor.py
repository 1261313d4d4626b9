"""Checks an installation. Whatever might be broken is tried in a process of its own."""

import importlib.util
import mmap
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sprint_bridge.rasr.probe import SUCCESS, TENSORFLOW, WORKS
from sprint_bridge.rasr.tools import find_tool

_TIMEOUT_SECONDS = 900
_REINSTALL = "Install again into a new virtual environment: pip install ."
_TENSORFLOW = """
from sprint_bridge.backends.tensorflow.framework import keras, tf
assert float(tf.reduce_sum(tf.ones([2, 2]) @ tf.ones([2, 2]))) == 8
gpus = tf.config.list_physical_devices("GPU")
print(f"{tf.__version__} with Keras {keras.__version__}|{len(gpus)}")
"""
_KERNELS = """
from sprint_bridge.kernels.library import WHY_MISSING, instruction_set
if instruction_set() is None:
    raise SystemExit(WHY_MISSING)
print(instruction_set())
"""
_CONFIG = """
import sys
from sprint_bridge import api
from sprint_bridge.log import printable
try:
    print(api.check(sys.argv[1]))
except api.BridgeError as error:
    sys.exit(printable(str(error)))
"""
_WARNING = "sprint_bridge: warning: "


@dataclass(frozen=True)
class Finding:
    """One line of the report."""

    level: Literal["ok", "note", "problem"]
    subject: str
    detail: str
    remedy: str = ""


def doctor(
    config: str | Path | None = None, *, rasr: str | Path | None = None, device: str | None = None
) -> Iterator[Finding]:
    """Yields findings on Python, the libraries, GPU, kernels, RASR and `config`.

    With a `device`, small training steps there are compared with the CPU's.
    """
    yield Finding("ok", "Python", f"{sys.version.split()[0]} at {sys.executable}")
    for module, title in (("numpy", "NumPy"), ("h5py", "h5py")):
        works, lines = _python(f"import {module}; print({module}.__version__)")
        yield Finding("ok" if works else "problem", title, lines[-1], "" if works else _REINSTALL)
    yield from _tensorflow()
    works, lines = _python(_KERNELS)
    remedy = "Install a C compiler and then this package again; scoring is much faster with them."
    yield Finding("ok" if works else "note", "Kernels", lines[-1], "" if works else remedy)
    yield _rasr(rasr)
    yield _librasr()
    if device is not None:
        yield from _device(device)
    if config is not None:
        works, lines = _python(_CONFIG, str(config))
        remedy = "Change the config as the message says; docs/options.md lists all options."
        yield from (Finding("note", "Config", line, remedy) for line in lines[:-1] if works)
        yield Finding("ok" if works else "problem", "Config", lines[-1], "" if works else remedy)


def _run(command: Sequence[str], folder: str | None = None) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            capture_output=True,
            text=True,
            errors="replace",
            stdin=subprocess.DEVNULL,
            timeout=_TIMEOUT_SECONDS,
            cwd=folder,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


def _python(code: str, *arguments: str) -> tuple[bool, list[str]]:
    """Returns whether the code ran, and its warnings and output, or else its error."""
    result = _run([sys.executable, "-c", code, *arguments])
    warnings = re.findall(f"^{_WARNING}(.*\n)", result.stderr, re.M)
    text = result.stderr if result.returncode else "".join([*warnings, result.stdout])
    if result.returncode < 0:
        text = f"it crashes with signal {-result.returncode}"
    return result.returncode == 0, text.strip().splitlines() or ["no output"]


def _tensorflow() -> Iterator[Finding]:
    works, lines = _python(_TENSORFLOW)
    if not works:
        remedy = f"{_REINSTALL} Until then, only native scoring works."
        yield Finding("problem", "TensorFlow", lines[-1], remedy)
        return
    version, gpus = lines[-1].split("|")
    yield Finding("ok", "TensorFlow", version)
    if int(gpus):
        yield Finding("ok", "GPU", f"{gpus} usable")
    elif importlib.util.find_spec("nvidia") is None:
        yield Finding("note", "GPU", "none usable", "On a machine with one: pip install '.[gpu]'")
    else:
        yield Finding("note", "GPU", "none usable", "Check nvidia-smi and CUDA_VISIBLE_DEVICES.")


def _rasr(folder: str | Path | None) -> Finding:
    if (tool := find_tool("nn-trainer", folder)) is None:
        where = f"in {folder}" if folder else "in RASR_BIN or on the PATH"
        remedy = "Give --rasr the folder with RASR's programs."
        return Finding("problem" if folder else "note", "RASR", f"no nn-trainer {where}", remedy)
    ours, linked = "{}.{}".format(*sys.version_info), _linked_python(tool)
    if linked not in (None, ours):
        return Finding(
            "problem",
            "RASR",
            f"{tool} embeds Python {linked}, but this is {ours}",
            f"Install this package into a virtual environment of Python {linked}.",
        )
    settings = {
        "action": "python-control",
        "pymod-name": "sprint_bridge.rasr.probe",
        "python-program-name": sys.executable,
    }
    with tempfile.TemporaryDirectory() as scratch:
        result = _run([str(tool), *(f"--*.{k}={v}" for k, v in settings.items())], scratch)
    output = result.stdout + result.stderr
    if SUCCESS in output:
        return _tensorflow_in_rasr(tool, output)
    causes = re.findall(
        r"^.*(?:Error|error|invalid|MODULE_PYTHON).*$", re.sub("<.*?>", "", output), re.M
    )
    cause = causes[0].strip() if causes else f"status {result.returncode}"
    if "shared libraries" in output:
        remedy = "Add the folder with that library to LD_LIBRARY_PATH."
    elif linked is None and "Python" not in output:
        cause, remedy = (
            f"it seems built without Python ({cause})",
            "Build it with MODULE_PYTHON=ON.",
        )
    else:
        remedy = f"Unset PYTHONHOME and PYTHONPATH, and build RASR against {sys.base_prefix}."
    return Finding("problem", "RASR", f"{tool} cannot import the package: {cause}", remedy)


def _librasr() -> Finding:
    works, lines = _python("import librasr; librasr.SearchAlgorithm; print(librasr.__file__)")
    if works:
        return Finding("ok", "librasr", f"`transcribe` searches by {lines[-1]}")
    remedy = "It is optional, as flf-tool gives the same words. Its folder goes on PYTHONPATH."
    return Finding("note", "librasr", f"not usable ({lines[-1]})", remedy)


def _tensorflow_in_rasr(tool: Path, output: str) -> Finding:
    found = re.search(f"{TENSORFLOW} (.*)", output)
    if found and found[1] == WORKS:
        setting = f"--*.python-program-name={sys.executable}"
        return Finding("ok", "RASR", f"{tool} imports the package and TensorFlow, given {setting}")
    return Finding(
        "problem",
        "RASR",
        f"{tool} cannot import TensorFlow: {found[1] if found else 'it crashes'}",
        "Install the TensorFlow that RASR is linked to, if any. Until then, only native scoring "
        "works inside RASR.",
    )


def _device(device: str) -> Iterator[Finding]:
    result = _run([sys.executable, "-m", "sprint_bridge.tasks.self_check", device])
    report = "Report this table with the output of nvidia-smi. Until then, set `device = 'cpu'`."
    for level, detail in re.findall(r"^(ok|problem) (.*)", result.stdout, re.M):
        yield Finding(level, "Device", detail, "" if level == "ok" else report)
    if result.returncode:
        lines = result.stderr.strip().splitlines() or [f"status {result.returncode}"]
        remedy = "Check --device. TF_CPP_MIN_LOG_LEVEL=0 shows TensorFlow's reasons."
        yield Finding("problem", "Device", lines[-1], remedy)


def _linked_python(tool: Path) -> str | None:
    try:
        with (
            tool.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            found = re.search(rb"libpython(\d\.\d+)", content)
            return found[1].decode() if found else None
    except (OSError, ValueError):
        return None
