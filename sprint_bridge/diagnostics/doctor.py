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

from sprint_bridge.diagnostics.probe import SUCCESS, TENSORFLOW, WORKS
from sprint_bridge.rasr.tools import find_tool
from sprint_bridge.util.extras import INSTALL_TENSORFLOW, has_tensorflow
from sprint_bridge.util.processes import how_it_ended, run

_TIMEOUT_SECONDS = 900
_REINSTALL = "Install again into a new virtual environment: pip install ."
_TENSORFLOW = """
import os
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "0"
from sprint_bridge.nn.backends.tensorflow.framework import keras, tf
print(f"TensorFlow {tf.__version__} with Keras {keras.__version__}")
for index, gpu in enumerate(tf.config.list_physical_devices("GPU")):
    details = tf.config.experimental.get_device_details(gpu)
    capability = ".".join(map(str, details.get("compute_capability", "?")))
    print(f"GPU {index}, {details.get('device_name')}, compute capability {capability}")
tf.config.set_visible_devices([], "GPU")  # An unfit one may take half an hour to start.
assert float(tf.reduce_sum(tf.ones([2, 2]) @ tf.ones([2, 2]))) == 8
"""
# Only TensorFlow's log tells which cards it was built for.
_NOT_BUILT_FOR = (
    r"not built with CUDA kernel binaries compatible with compute capability ([\d.]*\d)"
)
_WHY_NO_GPU = r"(?:Ignoring visible gpu device|Cannot dlopen some GPU|failed call to cuInit).*"
_KERNELS = """
from sprint_bridge.nn.kernels.library import WHY_MISSING, instruction_set
if instruction_set() is None:
    raise SystemExit(WHY_MISSING)
print(instruction_set())
"""
_CONFIG = """
import sys
from sprint_bridge.util.errors import BridgeError
from sprint_bridge.util.log import printable
from sprint_bridge.nn.models.config_check import check
try:
    print(check(sys.argv[1]))
except BridgeError as error:
    sys.exit(printable(str(error)))
"""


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
    for title, module in (("NumPy", "numpy"), ("h5py", "h5py"), ("PyAV", "av")):
        yield from _try(title, f"import {module}; print({module}.__version__)", _REINSTALL)
    yield from _tensorflow()
    remedy = "Install a wheel, or a C compiler and this package. `build` and `transcribe` need it."
    yield from _try("Kernels", _KERNELS, remedy)
    yield _rasr(rasr)
    if device is not None:
        yield from _device(device)
    if config is not None:
        remedy = "Change the config as the message says; docs/options.md lists all options."
        yield from _try("Config", _CONFIG, remedy, str(config))


def _run(command: Sequence[str], folder: str | None = None) -> subprocess.CompletedProcess[str]:
    try:
        result = run(command, _TIMEOUT_SECONDS, cwd=folder)
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))
    stdout, stderr = (text.decode(errors="replace") for text in (result.stdout, result.stderr))
    return subprocess.CompletedProcess(command, result.returncode, stdout, stderr)


def _cause(result: subprocess.CompletedProcess[str]) -> str:
    lines = result.stderr.strip().splitlines()
    return lines[-1] if lines and result.returncode > 0 else f"it {how_it_ended(result.returncode)}"


def _try(subject: str, code: str, remedy: str, *arguments: str) -> list[Finding]:
    """Returns the code's warnings and its last line, or else its error."""
    result = _run([sys.executable, "-c", code, *arguments])
    if result.returncode:
        return [Finding("problem", subject, _cause(result), remedy)]
    warnings = re.findall("^sprint_bridge: warning: (.*)", result.stderr, re.M)
    notes = [Finding("note", subject, warning, remedy) for warning in warnings]
    return [*notes, Finding("ok", subject, result.stdout.strip().rpartition("\n")[2])]


def _tensorflow() -> Iterator[Finding]:
    if not has_tensorflow():
        detail = "not installed; recognition and alignment work, but training needs it"
        yield Finding("note", "TensorFlow", detail, INSTALL_TENSORFLOW)
        return
    result = _run([sys.executable, "-c", _TENSORFLOW])
    if result.returncode:
        remedy = f"{_REINSTALL} Until then, only native scoring works."
        yield Finding("problem", "TensorFlow", _cause(result), remedy)
        return
    for version in re.findall("^TensorFlow (.*)", result.stdout, re.M):
        yield Finding("ok", "TensorFlow", version)
    yield from gpu_findings(re.findall("^GPU (.*)", result.stdout, re.M), result.stderr)


def gpu_findings(cards: Sequence[str], tensorflow_log: str) -> Iterator[Finding]:
    """Each of the `cards` is described by words that end in its compute capability."""
    not_built_for = re.findall(_NOT_BUILT_FOR, tensorflow_log)
    for card in cards:
        if card.split()[-1] in not_built_for:
            remedy = (
                "Install a TensorFlow that supports this card. This one compiles its kernels at "
                "the first start, which can take half an hour, or fail."
            )
            yield Finding("problem", "GPU", f"{card}: TensorFlow was not built for it", remedy)
        else:
            yield Finding("ok", "GPU", card)
    if cards:
        return
    if importlib.util.find_spec("nvidia") is None:
        yield Finding("note", "GPU", "none usable", "On a machine with one: pip install '.[gpu]'")
    else:
        detail = "; ".join(["none usable", *re.findall(_WHY_NO_GPU, tensorflow_log)[:1]])
        yield Finding("note", "GPU", detail, "Check nvidia-smi and CUDA_VISIBLE_DEVICES.")


def _rasr(folder: str | Path | None) -> Finding:
    if (tool := find_tool("nn-trainer", folder)) is None:
        where = f"in {folder}" if folder else "in RASR_BIN or on the PATH"
        remedy = "`build` and `transcribe` need no RASR. If you have it, name its folder in --rasr."
        return Finding("problem" if folder else "note", "RASR", f"no nn-trainer {where}", remedy)
    ours = "{}.{}".format(*sys.version_info)
    linked = _linked_python(tool)
    if linked not in (None, ours):
        return Finding(
            "problem",
            "RASR",
            f"{tool} embeds Python {linked}, but this is {ours}",
            f"Install this package into a virtual environment of Python {linked}.",
        )
    settings = {
        "action": "python-control",
        "pymod-name": "sprint_bridge.diagnostics.probe",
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
        cause = f"it seems built without Python ({cause})"
        remedy = "Build it with MODULE_PYTHON=ON."
    else:
        remedy = f"Unset PYTHONHOME and PYTHONPATH, and build RASR against {sys.base_prefix}."
    return Finding("problem", "RASR", f"{tool} cannot import the package: {cause}", remedy)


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
    result = _run([sys.executable, "-m", "sprint_bridge.diagnostics.self_check", device])
    report = "Report this table with the output of nvidia-smi. Until then, set `device = 'cpu'`."
    for level, detail in re.findall(r"^(ok|problem) (.*)", result.stdout, re.M):
        yield Finding(level, "Device", detail, "" if level == "ok" else report)
    if result.returncode:
        remedy = "Check --device. TF_CPP_MIN_LOG_LEVEL=0 shows TensorFlow's reasons."
        logged = re.findall(r"^E\d{4} [^]]*\] (.*)", result.stderr, re.M)  # such as cuDNN's
        yield Finding("problem", "Device", " ".join([_cause(result), *logged[:3]]), remedy)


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
