"""Runs real RASR on a task that the command line names."""

import argparse
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sprint_bridge import api
from sprint_bridge.demo import task
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from sprint_bridge.rasr.configs.templates import MODES
from sprint_bridge.rasr.tools import find_tool


class Task:
    """A folder laid out as the demo's, and a scratch folder that becomes the working one."""

    def __init__(self, description: str | None) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("config", type=Path, help="a model config with relative output paths")
        parser.add_argument("task", type=Path, help="has train.corpus.xml, lexicon.xml and so on")
        parser.add_argument("--options", default="", help="overrides for the config")
        given = parser.parse_args()
        self.config = given.config.absolute()
        self.folder = given.task.absolute()
        self._options = given.options
        self._scratch = tempfile.TemporaryDirectory()
        os.chdir(self._scratch.name)

    def command(self, mode: str, name: str, options: str = "", **paths: str) -> list[str]:
        """Writes `name`.config, and returns the command that runs it."""
        files = task.source(self.folder, "train" if mode.startswith("train") else "dev")
        paths = {key: getattr(files, key) for key in ("corpus", "features", "alignment")} | paths
        paths |= {
            "lexicon": str(self.folder / "lexicon.xml"),
            "lm": str(next(self.folder.glob("*.arpa"))),
        }
        options = f"{self._options},{options}"
        api.rasr_config(mode, f"{name}.config", model=self.config, options=options, **paths)  # type: ignore[arg-type]
        return [str(find_tool(MODES[mode])), f"--config={name}.config"]


def start(command: Sequence[str], log: str, env: Mapping[str, str] = {}) -> subprocess.Popen[bytes]:
    with open(log, "ab") as file:
        return subprocess.Popen(command, stdout=file, stderr=file, env={**os.environ, **env})


def two_worker_variables() -> list[dict[str, str]]:
    """Returns what each worker of a cluster on loopback needs in its environment."""
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (one, two)]}
    tasks = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in (0, 1)]
    return [{"TF_CONFIG": json.dumps(task), "OMP_NUM_THREADS": "1"} for task in tasks]


def measure(command: Sequence[str], log: str) -> tuple[float, float]:
    """Runs to the end. Returns seconds and peak megabytes."""
    began = time.monotonic()
    process = start(command, log)
    peak_kilobytes = 0
    # The kernel's own figure after the end would include this process's size before exec.
    while process.poll() is None:
        peak_kilobytes = max(peak_kilobytes, kilobytes(process.pid, "VmHWM"))
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{Path(log).read_text()[-3000:]}")
    return time.monotonic() - began, peak_kilobytes / 1000


def kilobytes(pid: int, field: str) -> int:
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) if found else 0


def largest_difference(first: Path, second: Path) -> float:
    ours = read_checkpoint(first).weights
    theirs = read_checkpoint(second).weights
    return max(float(np.abs(ours[name] - theirs[name]).max()) for name in ours)
