"""Peak memory of hosted training and of `forward`, on a task and on ten copies of it."""

import re
import sys
from pathlib import Path

from benchmarks.jobs import Task, measure
from sprint_bridge.demo.task import source
from sprint_bridge.nn.io.archive import Archive, ArchiveWriter


def write_copies(task: Task, copies: int) -> dict[str, str]:
    files = source(task.folder, "train")
    paths = {}
    for key in ("features", "alignment"):
        archive = Archive(getattr(files, key))
        paths[key] = f"{copies}.{key}.cache"
        with open(paths[key], "wb") as file:
            writer = ArchiveWriter(file)
            for name in archive.names():
                for copy in range(copies):
                    writer.add(name.replace("/", f"/{copy}/", 1), archive.read(name))
            writer.finish()
    head, body, _ = re.split("</?corpus[^>]*>", text := Path(files.corpus).read_text())
    parts = "".join(f'<subcorpus name="{copy}">{body}</subcorpus>' for copy in range(copies))
    opening = text[len(head) : text.index(body)]
    Path(corpus := f"{copies}.corpus.xml").write_text(f"{head}{opening}{parts}</corpus>")
    return paths | {"corpus": corpus}


def main() -> None:
    task = Task(__doc__)
    peaks = {}
    for copies in (1, 10):
        paths = write_copies(task, copies)
        name = f"copies{copies}"
        train = task.command("train", name, f"model:{name},num_epochs:1", **paths)
        forward = [sys.executable, "-m", "sprint_bridge", "forward", f"{name}.001.h5"]
        forward += ["--data", paths["features"], "--output", f"{name}.hdf"]
        peaks[copies] = [measure(command, f"{name}.log")[1] for command in (train, forward)]
    for title, small, large in zip(("training", "forward"), peaks[1], peaks[10], strict=True):
        print(
            f"{title}: {small:.0f} MB, and {large:.0f} MB on ten copies; ratio {large / small:.3f}"
        )


if __name__ == "__main__":
    main()
