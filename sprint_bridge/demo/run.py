"""Trains and recognises the synthetic task, in RASR if there is one and else in the replay host."""

import itertools
import os
from collections.abc import Mapping
from pathlib import Path

import sprint_bridge
from sprint_bridge.api.word_errors import wer
from sprint_bridge.demo import task
from sprint_bridge.demo.speech import write_sessions, write_speech
from sprint_bridge.nn.io.system_files import COMPILED
from sprint_bridge.rasr.configs.rasr_config import rasr_config
from sprint_bridge.rasr.configs.templates import MODES
from sprint_bridge.rasr.replay import ReplayHost
from sprint_bridge.rasr.tools import find_tool
from sprint_bridge.speech.evaluation.word_errors import WordErrors
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.speech.search.beam import BeamSearch
from sprint_bridge.speech.search.scales import Scales
from sprint_bridge.speech.search.topology import HmmTopology
from sprint_bridge.util.errors import ConfigError, TrainingError
from sprint_bridge.util.extras import require_tensorflow
from sprint_bridge.util.log import printable
from sprint_bridge.util.processes import started

MODEL_CONFIG = f"""#!returnn
num_inputs = {task.DIMENSION}
num_outputs = {task.CLASSES}
network = {{
    "fw": {{"class": "rec", "unit": "nativelstm2", "n_out": 64, "direction": 1}},
    "bw": {{"class": "rec", "unit": "nativelstm2", "n_out": 64, "direction": -1}},
    "output": {{"class": "softmax", "loss": "ce", "from": ["fw", "bw"]}},
}}
batching = "random"
chunking = "50:25"
batch_size = 1000
optimizer = {{"class": "adam", "epsilon": 1e-8}}
learning_rate = 0.005
num_epochs = 4
model = "models/am"
learning_rate_file = "learning_rates"
"""
_MODEL = "am.config"
_SCALES = Scales(lm=4.0)


def run_demo(output: str | None, rasr: str | None, use_rasr: bool = True) -> None:
    found = {mode: find_tool(MODES[mode], rasr) for mode in ("train", "recognize") if use_rasr}
    tools = {mode: tool for mode, tool in found.items() if tool}
    if rasr and len(tools) < 2:
        raise ConfigError(f"{rasr} lacks nn-trainer or speech-recognizer. Change --rasr.")
    require_tensorflow("The demo")
    folder = _new_folder(output)
    start = os.getcwd()
    print("Writing a synthetic spoken-word task; no real speech is involved.", flush=True)
    task.write_task(folder)
    os.chdir(folder)  # The model config names its files relative to the task, as users' do.
    try:
        Path(_MODEL).write_text(MODEL_CONFIG)
        for mode, part in (("train", "train"), ("recognize", "dev")):
            files = task.source(folder, part)
            paths = {key: getattr(files, key) for key in ("corpus", "features", "alignment")}
            rasr_config(
                mode, f"{mode}.config", model=_MODEL, lexicon="lexicon.xml", lm="lm.arpa", **paths
            )
        total = (_in_rasr(tools) if len(tools) == 2 else _in_replay_host(folder)).total
    finally:
        os.chdir(start)
    counts = f"{total.errors} errors in {total.words} words"
    print(f"Word error rate: {100 * total.rate:.1f} % ({counts})")
    print(f"The task, its RASR configs and the model are in {printable(str(folder))}")


def write_demo_audio(output: str | None) -> None:
    folder = _new_folder(output)
    write_speech(folder)
    write_sessions(folder)
    print(f"Wrote synthetic audio, its transcripts and words.dic to {printable(str(folder))}")


def _new_folder(output: str | None) -> Path:
    names = (f"sprint-bridge-demo{f'-{n}' * (n > 1)}" for n in itertools.count(1))
    folder = Path(output or next(name for name in names if not os.path.exists(name))).absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} is not an empty folder. Give --output a new one.")
    return folder


def _in_rasr(tools: Mapping[str, Path]) -> WordErrors:
    for mode, tool in tools.items():
        print(f"Running {printable(str(tool))} --config={mode}.config", flush=True)
        command = [str(tool), f"--config={mode}.config"]
        with open(f"{mode}.log", "wb") as log, started(command, stdout=log) as child:
            status = child.wait()
        if status:
            raise TrainingError(
                f"{tool} ended with status {status}. `sprint-bridge doctor` checks RASR, and "
                "--no-rasr runs the demo without it."
            )
    return wer("recognize.log")


def _in_replay_host(folder: Path) -> WordErrors:
    print("Training and scoring with a stand-in for RASR that makes the same calls.", flush=True)
    ReplayHost(sprint_bridge, task.source(folder, "train"), task.CLASSES).train(_MODEL)
    spelt = folder / "search.lexicon.xml"
    spelt.write_bytes(HmmTopology(read_lexicon(folder / "lexicon.xml")).search_lexicon())
    search = BeamSearch.of_files(spelt, folder / "lm.arpa", folder / COMPILED)
    host = ReplayHost(sprint_bridge, task.source(folder, "dev"), task.CLASSES)
    beam = HmmTopology.default_beam(_SCALES.lm)
    errors = WordErrors()
    for segment, costs in host.score(_MODEL):
        best = search.search(costs, _SCALES, beam)[0]
        errors.add(segment.texts["orth"].split(), [span.word for span in best.words], None)
    return errors
