"""Trains with two RASR workers on loopback, kills one in epoch 2, resumes, and recognises."""

import json
import subprocess
import time
from collections import Counter
from pathlib import Path

from benchmarks.jobs import Task, measure, start, two_worker_variables
from sprint_bridge.api.word_errors import wer
from sprint_bridge.demo.task import source
from sprint_bridge.nn.io.bliss import read_corpus

# Added to the config: each worker notes the segments that it trains on, and its last weights.
OBSERVER = """
import hashlib, json, os
_worker = json.loads(os.environ.get("TF_CONFIG", "{}")).get("task", {}).get("index")
if _worker is not None:
    from sprint_bridge.nn.engine.trainer import Trainer as _Trainer
    if not hasattr(_Trainer, "observed"):
        _Trainer.observed = _Trainer.consume

    def _consume(self, item):
        epoch = self._epoch
        self.observed(item)
        if hasattr(item, "segment"):
            note = ["segment", epoch, item.segment.name]
        else:
            stored = self._model.checkpoint(epoch, True).weights
            weights = b"".join(w.tobytes() for w in stored.values())
            note = ["weights", epoch, hashlib.sha256(weights).hexdigest()]
        with open(f"notes{_worker}", "a") as file:
            print(json.dumps(note), file=file)

    _Trainer.consume = _consume
"""


def start_workers(command: list[str]) -> list[subprocess.Popen[bytes]]:
    return [start(command, f"worker{i}.log", env) for i, env in enumerate(two_worker_variables())]


def main() -> None:
    task = Task(__doc__)
    Path("observed.config").write_text(task.config.read_text() + OBSERVER)
    task.config = Path("observed.config").absolute()
    command = task.command("train", "train", "model:am,save_minutes:99")
    survivor, victim = start_workers(command)
    while not Path("am.001.h5").exists() and survivor.poll() is None:
        time.sleep(0.1)
    time.sleep(3)
    victim.kill()
    killed_at = time.monotonic()
    status = survivor.wait()
    print(f"Status {status} came {time.monotonic() - killed_at:.1f} s after the kill:")
    print(*(line for line in Path("worker0.log").read_text().splitlines() if "Worker 1" in line))
    for path in Path().glob("notes?"):  # Epoch 2 starts anew.
        lines = path.read_text().splitlines(keepends=True)
        path.write_text(
            "".join(line for line in lines if line.endswith("\n") and json.loads(line)[1] == 1)
        )
    print("Both again:", [worker.wait() for worker in start_workers(command)])
    print(
        *(line for line in Path("worker0.log").read_text().splitlines() if "Epoch" in line),
        sep="\n",
    )

    notes = [
        [tuple(json.loads(x)) for x in Path(f"notes{i}").read_text().splitlines()] for i in (0, 1)
    ]
    weights = [[note for note in own if note[0] == "weights"] for own in notes]
    names = [segment.name for segment in read_corpus(source(task.folder, "train").corpus)]
    expected = Counter(("segment", epoch, name) for _, epoch, _ in weights[0] for name in names)
    used = Counter(note for own in notes for note in own if note[0] == "segment")
    print(f"Identical weights after each of {len(weights[0])} epochs: {weights[0] == weights[1]}")
    print(f"Every segment once an epoch: {used == expected}")
    measure(task.command("recognize", "recognize", "model:am"), "recognize.log")
    total = wer("recognize.log").total
    print(f"Word error rate: {100 * total.rate:.2f} % ({total.errors} of {total.words})")


if __name__ == "__main__":
    main()
