"""What a system recognises in data with transcripts."""

from sprint_bridge.nn.io.system_files import (
    system_folder,
)
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.sources import read_utterances
from sprint_bridge.speech.evaluation.results import Result, by_lexicon, without_lexicon
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.speech.recognition.recogniser import Recogniser
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.errors import ConfigError


def of_system(system: str, data: list[str], audio_dir: str, trust_code: bool) -> list[Result]:
    folder = system_folder(system)
    if not data:
        raise ConfigError(f"After {system}, give a Kaldi data folder or a Bliss corpus.")
    problems = Problems()
    utterances = [u for name in data for u in read_utterances(name, audio_dir, problems, True)]
    problems.raise_any()
    opened = System.open(folder, trust_code=trust_code)
    normaliser = _normaliser_of(opened)
    transcripts = list(Recogniser(opened).transcribe_all(data, audio_dir=audio_dir))
    results = [
        Result(utterance.text.split(), transcript.words, utterance.speaker)
        for utterance, transcript in zip(utterances, transcripts, strict=True)
    ]
    if opened.description.spells_freely:
        return without_lexicon(results)
    return by_lexicon(results, normaliser)


def _normaliser_of(system: System) -> TextNormaliser:
    """The search's lexicon may have been edited, but lacks further spellings and some words."""
    lexicon = system.language_model.search_lexicon.read()
    if system.lexicon.words:
        lexicon = system.lexicon.words.read().lexicon.joined(lexicon)
    return lexicon.normaliser()
