"""Builds one language's systems from more and less audio, and plots their dev errors.

    python -m benchmarks.amounts TASK OUTPUT [--only NAME ...] [--plot FILE] [flags of `build`]

TASK has the Kaldi folders `train`, `train-1h` (a part of it) and `dev`. OUTPUT may be that of
`benchmarks.languages`, whose system of the hour is then used.
"""

import argparse
from pathlib import Path

from benchmarks.languages import HEADING, dev_rates, measure

# The minutes of Mboshi, by the ending of a system's name
PLOTTED = {"-10min": 10, "": 60, "-all": 234}


def every(step: int, source: Path, output: Path) -> Path:
    folder = output / f"{source.parent.name}-one-in-{step}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("wav.scp", "utt2spk", "text"):
        (folder / name).write_bytes(b"".join((source / name).read_bytes().splitlines(True)[::step]))
    return folder


def builds(task: Path, output: Path) -> dict[str, list[str]]:
    """Returns each system's flags, by the ending of its name."""
    hour = task / "train-1h"
    return {
        "-10min": [f"--train={every(6, hour, output)}"],
        "-30min": [f"--train={every(2, hour, output)}"],
        "": [f"--train={hour}"],
        "-all": [f"--train={task / 'train'}"],
        "-start-from": [f"--train={hour}", f"--start-from={output / task.name}-30min"],
        "-untranscribed": [f"--train={hour}", f"--untranscribed={task / 'train'}"],
    }


def plot(stem: Path, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5, 3.2), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Transcribed minutes", ylabel="Errors, %")
    minutes = list(PLOTTED.values())
    rates = [dev_rates(Path(f"{stem}{ending}")) for ending in PLOTTED]
    for label, own in zip(("Words", "Characters"), zip(*rates, strict=True), strict=True):
        axes.plot(minutes, own, "o-", label=label)
        for x, y in zip(minutes, own, strict=True):
            axes.annotate(f"{y:.1f}", (x, y), (0, 6), textcoords="offset points", ha="center")
    axes.minorticks_off()
    axes.set_xticks(minutes, map(str, minutes))
    axes.set_ylim(0, 1.15 * max(map(max, rates)))
    axes.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("task", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", nargs="*", help="names of systems, such as mboshi-10min")
    parser.add_argument("--plot", type=Path)
    given, further = parser.parse_known_args()
    print(HEADING)
    for ending, flags in builds(given.task, given.output).items():
        system = given.output / f"{given.task.name}{ending}"
        if given.only is None or system.name in given.only:
            print(measure(system, [*flags, f"--dev={given.task / 'dev'}", *further]), flush=True)
    if given.plot:
        plot(given.output / given.task.name, given.plot)


if __name__ == "__main__":
    main()
