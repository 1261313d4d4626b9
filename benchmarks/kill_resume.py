"""Kills a real RASR training at 20 random moments, and compares it with an unbroken one."""

import random
import signal
import subprocess
import time
from pathlib import Path

from benchmarks.jobs import Task, largest_difference, measure, start
from sprint_bridge.nn.io.model_files import ModelFiles

KILLS = 20


def main() -> None:
    task = Task(__doc__)
    moments = random.Random(0)
    commands = {
        name: task.command(
            "train", name, f"model:{name},learning_rate_file:{name}.rates,save_minutes:0.004"
        )
        for name in ("unbroken", "killed")
    }
    seconds, _ = measure(commands["unbroken"], "unbroken.log")
    for kill in range(KILLS):
        Path("killed.log").write_text("")
        process = start(commands["killed"], "killed.log")
        # Most moments fall into training; every fifth may fall into the start.
        while (
            kill % 5
            and process.poll() is None
            and "Training:" not in Path("killed.log").read_text()
        ):
            time.sleep(0.05)
        try:
            process.wait(moments.uniform(0, 1.6 * seconds / KILLS) + moments.uniform(0, 2))
            raise SystemExit(f"The run ended before kill {kill + 1}; give it more epochs.")
        except subprocess.TimeoutExpired:
            sent = signal.SIGTERM if kill % 4 == 3 else signal.SIGKILL
            process.send_signal(sent)
        status = process.wait()
        log = Path("killed.log").read_text().splitlines()
        begun = next(
            (line.partition(": ")[2] for line in log if "Starting" in line),
            "No checkpoint was loaded.",
        )
        print(f"{kill + 1:2} {sent.name} (status {status}): {begun}", flush=True)
    measure(commands["killed"], "killed.log")
    difference = largest_difference(*(ModelFiles(Path(name)).existing(None) for name in commands))
    same_scores = Path("unbroken.rates").read_text() == Path("killed.rates").read_text()
    print(f"Largest weight difference: {difference:g}; scores equal: {same_scores}")
    raise SystemExit(difference > 1e-5)


if __name__ == "__main__":
    main()
