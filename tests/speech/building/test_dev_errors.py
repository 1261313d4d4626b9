"""What a build counts as the dev set's errors."""

from sprint_bridge.speech.building.data_sets import DataSet
from sprint_bridge.speech.building.decoding import DevScoring
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.evaluation.word_errors import ErrorCounts
from sprint_bridge.speech.language.lexicon import Lexicon


def test_the_words_that_cutting_leaves_out_are_deletions():
    talk = Utterance("talk", "talk", "talk.wav")
    whole = DataSet("dev", [talk], [["go", "left", "go", "[noise]", "new york", "uh", "stop"]], "")
    cut = whole.narrowed([(talk, ["go", "left"]), (talk, ["uh", "stop"])])
    scoring = DevScoring.of(cut, Lexicon(evaluation={"uh": ()}))
    errors = scoring.errors([(["uh", "stop"], ["stop", "go"])])
    assert errors.total == ErrorCounts(words=4, deletions=3, insertions=1)
    assert errors.characters == ErrorCounts(words=13, deletions=9, insertions=2)
