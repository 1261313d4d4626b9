"""RASR's newer search in flf-tool, on log posteriors that are passed in a temporary cache."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from sprint_bridge.arrays import Array
from sprint_bridge.formats.archive import ArchiveWriter
from sprint_bridge.formats.flow_cache import write_features
from sprint_bridge.formats.rasr_config import literal
from sprint_bridge.rasr.processes import Job, run_jobs
from sprint_bridge.rasr.search_files import CONFIG, Found
from sprint_bridge.rasr.tools import require_tools
from sprint_bridge.rasr.transcripts import logged_segments

_N_BEST_NODES = {
    "search.links": "lemmas",
    "lemmas.type": "map-alphabet",
    "lemmas.map-input": "to-lemma",
    "lemmas.links": "paths",
    "paths.type": "n-best",
    "paths.links": "list",
    "list.type": "dump-n-best",
    "list.dump.channel": "paths",
    "list.links": "end",
}


class FlfSearch:
    """Starts one process for each batch."""

    name = "flf-tool"

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tool = require_tools(["flf-tool"], "Without librasr, recognition")["flf-tool"]

    def search(self, batch: Sequence[Array], paths: int) -> Iterator[Found]:
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            _write_segments(scratch, batch)
            files = {"*.CORPUS": "corpus.xml", "*.FEATURES": "scores", "*.paths.file": "paths"}
            settings = {key: literal("TMPDIR", scratch / file) for key, file in files.items()}
            if paths:
                nodes = _N_BEST_NODES | {"paths.n": str(paths)}
                settings |= {f"network.{key}": value for key, value in nodes.items()}
            command = [
                self._tool,
                f"--config={CONFIG}",
                *(f"--{k}={v}" for k, v in settings.items()),
            ]
            run_jobs([Job(command, self._folder, scratch / "log")])
            segments = logged_segments((scratch / "log").read_text("utf-8"))
            lists = [""] * len(batch)
            if paths:
                lists = (scratch / "paths").read_text("utf-8").split("# n=")[1:]
        for segment, listed in zip(segments, lists, strict=True):
            yield Found(segment.traceback, re.findall(r"\t<s>(.*) </s>$", listed, re.M))


def _write_segments(folder: Path, batch: Sequence[Array]) -> None:
    with (folder / "scores").open("wb") as file:
        writer = ArchiveWriter(file)
        for index, scores in enumerate(batch):
            write_features(writer, f"batch/audio/{index}", scores)
        writer.finish()
    segments = "".join(f'<segment name="{i}" start="0" end="1"/>' for i in range(len(batch)))
    recording = f'<recording name="audio" audio="none">{segments}</recording>'
    (folder / "corpus.xml").write_text(f'<corpus name="batch">{recording}</corpus>')
