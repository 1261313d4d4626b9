"""Our search, RASR's advanced-tree-search and flashlight-text on the same scores of a hybrid.

Each runs at several beams on one thread. Times are processor seconds without the start-up.
"""

import argparse
import itertools
import math
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.long_audio import utterances_of
from sprint_bridge import api
from sprint_bridge.nn.data.frame_rate import at_input_rate
from sprint_bridge.nn.io.archive import new_archive
from sprint_bridge.nn.io.bliss import CorpusSegment, write_corpus
from sprint_bridge.nn.io.flow_cache import write_features
from sprint_bridge.nn.io.system_files import COMPILED, SystemFolder
from sprint_bridge.rasr.configs.mixture_set import placeholder_mixture_set
from sprint_bridge.rasr.configs.templates import TEMPLATES
from sprint_bridge.rasr.tools import find_tool
from sprint_bridge.rasr.transcripts import logged_words
from sprint_bridge.speech.audio.files import resampled
from sprint_bridge.speech.evaluation.word_errors import WordErrors
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.speech.search.beam import BeamSearch
from sprint_bridge.speech.search.config import SearchConfig
from sprint_bridge.speech.search.scales import Beam
from sprint_bridge.util.arrays import Array

# Takes a beam, and returns the seconds and each utterance's words.
Search = Callable[[Beam], tuple[float, Sequence[Sequence[str]]]]

# Shares of the system's threshold, with a number of hypotheses.
BEAMS = ((0.4, 100), (0.5, 200), (0.6, 400), (0.7, 800), (0.85, 1600), (1.0, 4000), (1.15, 10_000))


@dataclass(frozen=True)
class Scores:
    """Each utterance's costs [T, C] with the prior, and its words in the lexicon's spelling."""

    costs: list[Array]
    spoken: list[list[str]]

    @classmethod
    def of(cls, system: Path, data: str, config: SearchConfig) -> "Scores":
        model = api.AcousticModel(system)
        assert model.front_end
        assert model.log_prior is not None
        utterances = utterances_of(data)
        costs = []
        for one in utterances:
            samples = resampled(one.samples(), one.rate, model.front_end.sample_rate)
            features = model.front_end.features(samples)
            scores = at_input_rate(model.log_posteriors(features), len(features))
            costs.append(np.float32(config.scales.prior * model.log_prior) - scores)
        normaliser = read_lexicon(config.lexicon).normaliser()
        return cls(costs, [normaliser.words(one.text) for one in utterances])

    def error_rate(self, heard: Sequence[Sequence[str]]) -> float:
        errors = WordErrors()
        for spoken, words in zip(self.spoken, heard, strict=True):
            errors.add(spoken, words, None)
        return 100 * errors.total.rate


def timed(
    decode: Callable[[Array], Sequence[str]], scores: Scores
) -> tuple[float, list[Sequence[str]]]:
    start = time.process_time()
    heard = list(map(decode, scores.costs))
    return time.process_time() - start, heard


def ours(config: SearchConfig, scores: Scores, folder: Path) -> Search:
    search = BeamSearch.of_files(config.lexicon, config.lm, folder / COMPILED)
    return lambda beam: timed(
        lambda costs: [span.word for span in search.search(costs, config.scales, beam)[0].words],
        scores,
    )


def flashlight(config: SearchConfig, scores: Scores, folder: Path) -> Search:
    """ASG without transition scores lets each class repeat, as our states do."""
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    lexicon = read_lexicon(config.lexicon)
    words = [*lexicon.words, "<unk>"]
    tokens = Dictionary([*("".join(lexicon.tokens_of(word)) for word in words)])
    lm = KenLM(str(config.lm), tokens)
    classes = len(lexicon.inventory)
    silence = int(lexicon.special_phonemes["silence"])
    trie = fl.Trie(classes, silence)
    start = lm.start(True)
    for index, word in enumerate(lexicon.words):
        for states in lexicon.words[word]:
            trie.insert(list(map(int, states)), index, lm.score(start, index)[1])
    trie.smear(fl.SmearingMode.MAX)

    def run(beam: Beam) -> tuple[float, Sequence[Sequence[str]]]:
        options = fl.LexiconDecoderOptions(
            beam_size=beam.size,
            beam_size_token=classes // 2,
            beam_threshold=beam.threshold,
            lm_weight=config.scales.lm * math.log(10),
            word_score=-config.scales.word_penalty,
            unk_score=-math.inf,
            sil_score=0,
            log_add=False,
            criterion_type=fl.CriterionType.ASG,
        )
        no_costs = [0.0] * classes**2
        search = fl.LexiconDecoder(options, trie, lm, silence, -1, len(words) - 1, no_costs, False)

        def decode(costs: Array) -> list[str]:
            emissions = np.ascontiguousarray(-costs, np.float32)
            best = search.decode(emissions.ctypes.data, *emissions.shape)[0]
            return [words[index] for index in best.words if index >= 0]

        return timed(decode, scores)

    return run


def rasr(config: SearchConfig, scores: Scores, folder: Path) -> Search:
    with new_archive(folder / "scores.cache") as cache:
        for index, costs in enumerate([scores.costs[0][:5], *scores.costs]):
            write_features(cache, f"c/{index}/1", -costs)
    segments = [CorpusSegment(f"c/{i}/1", "none.wav") for i in range(len(scores.costs) + 1)]
    write_corpus(folder / "all.xml", segments)
    write_corpus(folder / "start.xml", segments[:1])
    write_rasr_config(config, scores.costs[0].shape[1], folder)

    def seconds_and_log(corpus: str, beam: Beam) -> tuple[float, str]:
        flags = {"corpus.file": corpus, "beam-pruning-limit": beam.size}
        flags["beam-pruning"] = beam.threshold / config.scales.lm
        command = [str(find_tool("speech-recognizer")), "--config=search.config"]
        command += [f"--*.{key}={value}" for key, value in flags.items()]
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before, log

    seconds_and_log("start.xml", config.beam)  # It writes the images of the model and the tree.
    start_up = seconds_and_log("start.xml", config.beam)[0]

    def run(beam: Beam) -> tuple[float, Sequence[Sequence[str]]]:
        seconds, log = seconds_and_log("all.xml", beam)
        return seconds - start_up, logged_words(log)[1:]

    return run


def write_rasr_config(config: SearchConfig, classes: int, folder: Path) -> None:
    configs = TEMPLATES
    (folder / "search.mix").write_bytes(placeholder_mixture_set(classes, classes))
    names = ("logging", "corpus", "feature-cache", "labels", "search")
    settings = {
        "CONFIGS": configs,
        "CORPUS": "all.xml",
        "FEATURES": "scores.cache",
        "LEXICON": config.lexicon,
        "LM": config.lm,
        "lm.image": "lm.image",
        "lm.scale": config.scales.lm,
        "global-cache.file": "global.cache",
        "global-cache.read-only": "false",
        "acoustic-model.tdp.scale": 1,
        "acoustic-model.tdp.*.exit": config.scales.word_penalty,
        "acoustic-model.tdp.silence.exit": 0,
        "mixture-set.file": "search.mix",
        "mixture-set.feature-scorer-type": "nn-precomputed-hybrid",
        "mixture-set.priori-scale": 0,
    }
    lines = [f"include {configs}/{name}.config" for name in names]
    lines += ["[*]", *(f"{key} = {value}" for key, value in settings.items())]
    (folder / "search.config").write_text("\n".join([*lines, ""]))


def curve(
    search: Search, scores: Scores, threshold: float, max_seconds: float
) -> Iterator[tuple[float, float]]:
    """Yields seconds and WER, until a run takes `max_seconds` seconds."""
    for share, size in BEAMS:
        seconds, heard = search(Beam(share * threshold, size))
        rate = scores.error_rate(heard)
        print(f"  {share * threshold:5.1f} {size:6}: {seconds:6.2f} s, {rate:.2f} %")
        yield seconds, rate
        if seconds > max_seconds:
            return


def plot(curves: dict[str, list[tuple[float, float]]], path: Path) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure()).subplots()
    for name, points in curves.items():
        axes.semilogx(*zip(*points, strict=True), marker="o", label=name)
    best = min(rate for _, rate in itertools.chain(*curves.values()))
    axes.set(xlabel="seconds", ylabel="WER, %", ylim=(best - 1, best + 15))
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", type=Path)
    parser.add_argument("data", help="with transcripts")
    parser.add_argument("--plot", type=Path, default=Path("search.png"))
    parser.add_argument("--max-seconds", type=float, default=30, help="ends a curve")
    given = parser.parse_args()
    config = SearchConfig.of(SystemFolder.open(given.system))
    scores = Scores.of(given.system, given.data, config)
    print(f"{sum(map(len, scores.costs)) / 100:.0f} s of audio")
    curves = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, make in {"ours": ours, "RASR": rasr, "flashlight-text": flashlight}.items():
            print(name)
            search = make(config, scores, Path(folder))
            curves[name] = list(curve(search, scores, config.beam.threshold, given.max_seconds))
    plot(curves, given.plot)
    for name in list(curves)[1:]:
        for seconds, rate in curves[name]:
            if equal := [own for own, own_rate in curves["ours"] if own_rate <= rate]:
                ratio = seconds / min(equal)
                print(f"To reach {rate:.2f} %, {name} takes {ratio:.1f} times as long.")


if __name__ == "__main__":
    main()
