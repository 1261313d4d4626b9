"""Builds systems from an hour of audio in several languages, and prints their dev errors.

    python -m benchmarks.languages TASKS OUTPUT [--only NAME ...] [further flags of `build`]

TASKS has a folder for each task: `mboshi`, `mandarin` and `librispeech` with `train-1h` and `dev`,
and `interviews` with `train` and `dev`. docs/build.md names their sources. `librispeech` also holds
`cmudict.dict` and `en-us.arpa`. The caches are kept, so a second run repeats only what has changed.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from sprint_bridge.speech.building.stage import Record

TASKS = {
    "mboshi": {"--train": "train-1h", "--dev": "dev"},
    "librispeech": {"--train": "train-1h", "--dev": "dev", "--lexicon": "cmudict.dict"}
    | {"--lm": "en-us.arpa", "--audio-dir": "."},
    "interviews": {"--train": "train", "--dev": "dev"},
    "mandarin": {"--train": "train-1h", "--dev": "dev"},
}
HEADING = "| Task | WER | CER | Minutes | Peak memory |\n|---|---|---|---|---|"


def dev_rates(system: Path) -> tuple[float, float]:
    """Returns the WER and the CER in per cent."""
    outcome = Record.read(system / "tuning").outcome
    if not (outcome and outcome.dev and outcome.dev_characters):
        sys.exit(f"{system} has not been built.")
    return 100 * outcome.dev.rate, 100 * outcome.dev_characters.rate


def measure(system: Path, flags: list[str]) -> str:
    """Builds it, and returns a row of the table. The minutes are this run's, on one core."""
    command = [sys.executable, "-m", "sprint_bridge", "build", "--output", str(system)]
    command += ["--jobs", "1", "--keep-caches", *flags]
    system.parent.mkdir(parents=True, exist_ok=True)
    with system.with_name(f"{system.name}.log").open("w") as log:
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        child = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"The build has failed. See {log.name}.")
    minutes = (usage.ru_utime + usage.ru_stime) / 60
    rates = " | ".join(f"{rate:.1f} %" for rate in dev_rates(system))
    return f"| {system.name} | {rates} | {minutes:.0f} | {usage.ru_maxrss / 2**20:.1f} GB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS))
    arguments, further = parser.parse_known_args()
    print(HEADING)
    for name in arguments.only:
        flags = [f"{flag}={arguments.tasks / name / file}" for flag, file in TASKS[name].items()]
        print(measure(arguments.output / name, [*flags, *further]), flush=True)


if __name__ == "__main__":
    main()
