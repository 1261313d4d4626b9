"""What a system recognises in data with transcripts."""

from sprint_bridge.nn.io.system_files import (
    system_folder,
)
from sprint_bridge.speech.corpus.checks import file_by_file, measured
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.sources import Patterns, read_all_utterances
from sprint_bridge.speech.evaluation.results import Result, by_lexicon, without_lexicon
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.speech.recognition.recogniser import Recogniser
from sprint_bridge.speech.recognition.results import joined
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.errors import ConfigError


def of_system(
    system: str, data: list[str], audio_dir: str, tiers: Patterns, trust_code: bool
) -> list[Result]:
    folder = system_folder(system)
    if not data:
        raise ConfigError(f"After {system}, give data with transcripts.")
    problems = Problems()
    listed = read_all_utterances(data, audio_dir, problems, with_text=True, tiers=tiers)
    utterances = list(measured(listed, problems))
    problems.raise_any()
    opened = System.open(folder, trust_code=trust_code)
    normaliser = _normaliser_of(opened)
    recogniser = Recogniser(opened)
    transcripts = file_by_file(utterances, lambda one: [joined(list(recogniser.pieces(one)), 1)])
    results = [
        Result(one.utterance.text.split(), one.text.split(), one.utterance.speaker)
        for one in transcripts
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
