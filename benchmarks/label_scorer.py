"""A system in librasr: on passed-in scores, through the label scorer, and streaming."""

# ruff: noqa: E402
import sprint_bridge

sprint_bridge.register_label_scorer()  # before NumPy is loaded

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import librasr
import numpy as np

from sprint_bridge import api
from sprint_bridge.speech.corpus.checks import measured
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.sources import read_all_utterances
from sprint_bridge.speech.evaluation.word_errors import WordErrors
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.arrays import FULL_SCALE, Array

PIECE_SAMPLES = 1600
PASSED_IN = "passed-in scores"


def costs_of(system: System, samples: Array) -> Array:
    """Returns what a user would compute without the label scorer, [steps, C]."""
    model = system.model
    assert model.front_end
    assert model.log_prior is not None
    features = model.front_end.features(samples / FULL_SCALE)
    scores = system.topology.at_search_rate(model.log_posteriors(features), len(features))
    return np.asarray(system.scales.prior * model.log_prior - scores)


def decoded(
    name: str, path: str, settings: list[str], way: str, recordings: list[Array]
) -> tuple[list[list[str]], float]:
    """Runs in a process of its own, as librasr makes only one search in each."""
    system = System.open(name)
    config = librasr.Configuration()
    config.set_from_file(path)
    for setting in ["*.log.channel=nil", *settings]:
        config.set(*setting.split("=", 1))
    if way == PASSED_IN:
        config.set("*.label-scorer.type", "no-op")
        config.set("*.label-scorer.transition-preset", system.topology.name)
    librasr.init_logging(config)
    search = librasr.SearchAlgorithm(config)
    start = time.process_time()
    results = []
    for samples in recordings:
        if way == "streaming":
            search.enter_segment()
            for piece in np.split(samples, range(PIECE_SAMPLES, len(samples), PIECE_SAMPLES)):
                search.put_features(piece)
                search.get_common_prefix()
            search.finish_segment()
            items = search.get_current_best_traceback()
        else:
            items = search.recognize_segment(
                costs_of(system, samples) if way == PASSED_IN else samples
            )
        results.append([item.lemma.lower() for item in items if not item.lemma.startswith("[")])
    return results, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system")
    parser.add_argument("data", help="with transcripts, at 16 kHz")
    parser.add_argument("--audio-dir", default="")
    parser.add_argument("--every", type=int, default=1, help="takes every Nth segment")
    parser.add_argument("--set", nargs="*", default=[], help="KEY=VALUE for RASR")
    given = parser.parse_args()
    problems = Problems()
    listed = read_all_utterances(given.data, given.audio_dir, problems, with_text=True)
    utterances = list(measured(listed, problems))[:: given.every]
    problems.raise_any()
    # The label scorer leaves out samples that fill no frame.
    recordings = [np.round(FULL_SCALE * one.samples()) for one in utterances]
    recordings = [samples[: len(samples) // 160 * 160] for samples in recordings]
    first: list[list[str]] = []
    with tempfile.TemporaryDirectory() as folder:
        api.rasr_config("librasr", path := str(Path(folder, "config")), model=given.system)
        for way in (PASSED_IN, "whole segments", "streaming"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                job = process.submit(decoded, given.system, path, given.set, way, recordings)
                results, seconds = job.result()
            first = first or results
            errors = WordErrors()
            for utterance, words in zip(utterances, results, strict=True):
                errors.add(utterance.text.lower().split(), words, None)
            same = sum(own == other for own, other in zip(results, first, strict=True))
            print(
                f"{way}: {100 * errors.total.rate:.2f} % WER, {same} of {len(results)} segments as "
                f"on {PASSED_IN}, {seconds:.0f} processor seconds"
            )


if __name__ == "__main__":
    main()
