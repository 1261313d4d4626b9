"""A stage's folder, in which it writes configs and runs RASR and training.

Every path in those configs is relative to the folder. So a system can be moved, and its own path
never meets RASR's syntax.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.formats.atomic import write_file
from sprint_bridge.rasr.processes import Job, run_jobs
from sprint_bridge.rasr.templates import TOOLS, render
from sprint_bridge.rasr.tools import require_tools


@dataclass(frozen=True)
class Workspace:
    """`show` takes the share of the stage that is done."""

    folder: Path
    jobs: int
    show: Callable[[float], None]

    def write_config(
        self, mode: str, variables: Mapping[str, object], settings: Mapping[str, object]
    ) -> Job:
        """Writes MODE.config, and returns the job that runs it."""
        path = self.folder / f"{mode}.config"
        for file, content in render(mode, path, {"CONFIGS": ".", **variables}, settings)[0].items():
            write_file(file, content)
        (tool,) = require_tools([TOOLS[mode]], "`build`").values()
        return Job([tool, f"--config={path.name}"], self.folder, path.with_suffix(".log"))

    def run(self, job: Job) -> None:
        run_jobs([job])

    def run_in_parts(self, job: Job, variable: str, name: str, segments: int) -> None:
        """Splits the corpus. Each part writes a cache, and NAME.bundle lists those."""
        count = min(self.jobs, segments)
        caches, parts = [f"{name}.{part}.cache" for part in range(count)], []
        for part, cache in enumerate(caches):
            split = [f"--*.corpus.partition={count}", f"--*.corpus.select-partition={part}"]
            command = [*job.command, f"--*.{variable}={cache}", *split]
            parts.append(Job(command, self.folder, job.log.with_suffix(f".{part}.log")))
        run_jobs(parts, count, self.counter(b"<segment ", segments))
        lines = "".join(f"../{self.folder.name}/{cache}\n" for cache in caches)
        write_file(self.folder / f"{name}.bundle", lines.encode())

    def train(self, epochs: int) -> None:
        """Trains model.config in a child, which returns TensorFlow's memory when it ends."""
        command = [sys.executable, "-m", "sprint_bridge", "train", "model.config"]
        job = Job(command, self.folder, self.folder / "train.log")

        def show_epochs(_: bytes) -> None:
            done = [int(path.suffixes[0][1:]) for path in self.folder.glob("models/am.[0-9]*.h5")]
            self.show(max(done, default=0.1) / epochs)

        run_jobs([job], on_output=show_epochs)

    def counter(self, mark: bytes, total: int) -> Callable[[bytes], None]:
        """Returns a function that shows progress by how often a child has printed `mark`."""
        seen = 0

        def count(printed: bytes) -> None:
            nonlocal seen
            seen += printed.count(mark)
            self.show(min(max(seen, 1) / total, 1.0))

        return count
