"""Which texts are taken as the only sentences."""

from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.speech.system.command_lists import is_command_list, listed_phrases


def test_one_line_is_no_list():
    assert [is_command_list(9, lines) for lines in ([], ["a b", ""], ["a", "b"])] == [1, 0, 1]


def test_a_hesitation_that_may_stand_between_words_leaves_the_decoding_to_the_lm():
    plain = Lexicon({"stop": [("s",)], "left": [("l",)]})
    assert listed_phrases(["Stop left!"], plain.normaliser(), plain) == [("stop", "left")]
    hesitant = plain.joined(Lexicon({"%hes": [("a",)]}, evaluation={"%hes": ()}))
    assert listed_phrases(["Stop left!"], hesitant.normaliser(), hesitant) == []
