"""The stage that writes a task as RASR's corpora, lexicons and language model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from sprint_bridge.nn.data.markers import without_markers
from sprint_bridge.nn.io.bliss import CorpusSegment, write_corpus
from sprint_bridge.nn.io.system_files import G2P_MODEL, LEXICON, LM, WORDS
from sprint_bridge.speech.building.results import DataFiles
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.speech.building.task import Task
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.language.arpa import write_arpa
from sprint_bridge.speech.language.lexicon import Lexicon, bliss_lexicon
from sprint_bridge.speech.search.system_words import SystemWords
from sprint_bridge.speech.search.topology import CtcTopology, HmmTopology, Topology
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import some_of

_DEV_LM = f"dev.{LM}"


@dataclass(frozen=True)
class DataStage(Stage[DataFiles]):
    """`lm_file` is the one that the task's language model was read or estimated from."""

    task: Task
    lm_file: Path | None
    topology: type[Topology]

    version = 2

    def result(self, folder: Path) -> DataFiles:
        return DataFiles(
            train_lexicon=folder / "train.lexicon.xml",
            other_train_lexicon=folder / f"train.{self._other_topology.name}.lexicon.xml",
            lexicon=folder / LEXICON,
            lm=folder / LM,
            dev_lexicon=folder / (f"dev.{LEXICON}" if self._has_dev_language else LEXICON),
            dev_lm=folder / (_DEV_LM if self._has_dev_language else LM),
            words=folder / WORDS,
            g2p=folder / G2P_MODEL,
        )

    @property
    def _has_dev_language(self) -> bool:
        return self.task.dev_language is not self.task.language

    @property
    def _other_topology(self) -> type[Topology]:
        return HmmTopology if self.topology.has_blank else CtcTopology

    def caches(self) -> list[str]:
        return [LM, _DEV_LM]

    def cost(self) -> float:
        return 1

    def make(self, space: Workspace) -> Outcome:
        task = self.task
        result = self.result(space.folder)
        for data_set in (task.train, task.dev):
            segments = list(map(_segment, data_set.segment_names, data_set.utterances))
            write_corpus(space.folder / f"{data_set.name}.corpus.xml", segments)
        for path, language in {result.dev_lm: task.dev_language, result.lm: task.language}.items():
            write_arpa(path, language.lm)
        vocabulary = task.vocabulary
        warnings = vocabulary.oov_words.write(space.folder) if vocabulary.oov_words else []

        # Training gets only its own words, so that a new word repeats no training.
        trained = sorted(set(chain(*task.train.transcripts)))
        other = self._other_topology
        _write(result.other_train_lexicon, self._words(trained, other).in_symbols(trained), other)
        words = self._words(trained, self.topology)
        words.write(result.words)
        tokens, dev_tokens = task.language.tokens, task.dev_language.tokens
        searched = words.in_symbols(tokens, tokens)
        lexicons = {result.train_lexicon: words.in_symbols(trained), result.lexicon: searched}
        if self._has_dev_language:
            lexicons[result.dev_lexicon] = words.in_symbols(dev_tokens, dev_tokens)
        for path, one in lexicons.items():
            _write(path, one, self.topology)

        if unheard := without_markers(word for word in tokens if word not in searched.words):
            warnings.append(
                f"Never recognised, as training lacks one of their sounds: {some_of(unheard)}."
            )
        summary = f"{len(searched.words):,} words, a language model of order {task.language.order}"
        return Outcome(summary, warnings)

    def _words(self, trained: Sequence[str], topology: type[Topology]) -> SystemWords:
        vocabulary = self.task.vocabulary
        words = SystemWords(
            lexicon=vocabulary.lexicon,
            inventory=[],
            by_letters=vocabulary.by_letters,
            marks_ends=topology.marks_word_ends,
            spelling=vocabulary.spelling,
            language=vocabulary.language,
        )
        spoken = (words.symbols(one) for word in trained for one in words.lexicon.words[word])
        return replace(words, inventory=[*sorted(set(chain(*spoken))), topology.pause_lemma[1]])


def _write(path: Path, lexicon: Lexicon, topology: type[Topology]) -> None:
    parts = (lexicon.inventory, lexicon.words, lexicon.tokens, topology.pause_lemma)
    write_file(path, bliss_lexicon(*parts, topology.has_tied_states, lexicon.evaluation))


def _segment(name: str, utterance: Utterance) -> CorpusSegment:
    """Bliss cannot mix tracks, so RASR takes the first where we take their mean."""
    return CorpusSegment(
        name=name,
        audio=os.path.abspath(utterance.audio),
        start=utterance.start,
        end=utterance.end,
        track=utterance.track or 0,
        orthography=utterance.text,
        speaker=utterance.speaker,
    )
