"""Word errors from logs, and RASR's config syntax."""

import gzip
from pathlib import Path

import pytest

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.nn.io.rasr_config import RasrConfig


def segment(name, speaker, reference, recognised):
    return (
        f'<segment name="1" full-name="{name}"><speaker name="{speaker}" gender="male"/>\n'
        f'<orth source="reference">\n{reference}\n</orth>\n'
        f'<orth source="recognized">\n[SILENCE] {recognised}\n</orth></segment>\n'
    )


def test_the_report_on_two_logs(capsys):
    Path("1.log").write_text(segment("a", "ann", "one R&amp;D three", "one are three four"))
    second = segment("b", "bob", "one two three", "one three") + segment(
        "c", "ann", "R&amp;D", "are"
    )
    Path("2.log.gz").write_bytes(gzip.compress(second.encode()))
    assert main(["wer", "1.log", "2.log.gz"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines() if line]
    assert lines == [
        "Word error rate: 57.14 % (4 errors in 7 words)",
        # Three draws of the worst segment have a chance of 1 in 27. The lower end is Wilson's.
        "95 % confidence interval: 25.05 % to 100.00 %",
        "Substitutions: 2, deletions: 1, insertions: 1",
        "Character error rate: 52.00 % (13 errors in 25 characters)",
        "speaker words sub del ins WER",
        "ann 4 2 0 1 75.00 %",
        "bob 3 0 1 0 33.33 %",
        "reference recognised count",
        "R&D are 2",
        "- four 1",
        "two - 1",
    ]


def test_a_log_without_segment_names():
    text = '<orth source="reference">a b</orth><orth source="recognized">a</orth>'
    Path("log").write_text(
        f'{text}{text}<orth source="reference">c</orth><orth source="recognized"/>'
    )
    total = api.wer("log").total
    assert (total.words, total.deletions, total.errors) == (5, 3, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no recognition"),
        (segment("a", "s", "x", "x") + segment("b", "s", "x", "x")[:-30], "did not finish"),
        ("<sprint>" + segment("a", "s", "x", "x"), "breaks off after 1 segments"),
        ('<corpus name="c">' + segment("a", "s", "x", "x"), "breaks off after 1 segments"),
        (segment("a", "s", "x", "x") * 2, "'a' is in both"),
        (segment("a", "s", "", "x"), "no reference words"),
    ],
)
def test_a_log_that_would_give_a_wrong_rate_is_refused(text, message):
    Path("log").write_text(text)
    with pytest.raises(api.BridgeError, match=message):
        api.wer("log")


def test_the_most_specific_key_wins_and_variables_are_filled_in():
    Path("base").write_text(
        "[*]\nlm.scale = 1 # a comment\nlm.file = $(DIR)/lm\nDIR = 'it's'\nflag\n"
    )
    Path("main").write_text("include $(BASE)\n[tool.*.lm]\nscale = 2\n[other.*]\nDIR = near\n")
    config = RasrConfig.read(Path("main"), {"*.BASE": "base", "*.lm.scale": "3"}, Path())
    names = "tool.a.b.lm.scale other.lm.scale tool.lm.file other.lm.file tool.flag tool.scale"
    assert list(map(config.get, names.split())) == ["2", "3", "it's/lm", "near/lm", "true", None]


def test_a_config_that_is_changed_keeps_its_other_lines():
    Path("base").write_text("[other]\nbeam = 1\n")
    Path("main").write_text("# Mine.\n[*.lm]\nscale = 2 # tuned\ninclude base\n\nfile = a\n")
    config = RasrConfig.read(Path("main"))
    config.set("*.lm.scale", 3.5)
    config.set("*.prior-file", "it's")
    config.write(Path("new"))
    assert Path("new").read_text().startswith("# Mine.\n[*.lm]\nscale = 3.5  # tuned\n")
    expected = {"*.lm.scale": "3.5", "other.beam": "1", "*.lm.file": "a", "*.prior-file": "'it's'"}
    assert RasrConfig.read(Path("new")).settings == expected


def test_two_text_files():
    Path("text").write_text("a one <NOISE> two\nb\nc three <UNK>\n")
    Path("found").write_text("c\tTHREE\nb\tOH\na\tONE [noise] TOO\n")
    errors = api.wer("text", "found")
    assert errors.total.words == 3
    assert errors.confusions == {("two", "TOO"): 1, ("", "OH"): 1}
    for text, message in (("a x\nb y\n", "Only one of .* has 'c'"), ("a x\na y\n", "two lines")):
        Path("found").write_text(text)
        with pytest.raises(api.BridgeError, match=message):
            api.wer("text", "found")


def test_two_ctm_files_go_by_channel_and_time():
    Path("spoken").write_text(";; comment\nf A 0.5 0.2 two\nf A 0.1 0.2 one\nf B 0.0 0.3 yes\n")
    Path("found").write_text("f A 0.12 0.2 one 0.9\nf A 0.5 0.2 two 0.8\n")
    assert api.wer("spoken", "found").confusions == {("yes", ""): 1}
    Path("found").write_text("f 1 0.1 0.2 one\n")
    with pytest.raises(api.BridgeError, match=r"Only one of .* has 'f 1'"):
        api.wer("spoken", "found")


def between(reference, recognised, **options):
    Path("said").write_text(reference, "utf-8")
    Path("heard").write_text(recognised, "utf-8")
    return api.wer("said", "heard", **options)


@pytest.mark.parametrize(
    ("reference", "recognised", "words", "confusions"),
    [
        ('"You don\u2019t mean, that?" \u2014 no\u2014yes', "YOU DON'T MEAN THAT NO YES", 6, []),
        ("Stop, Mr. Lee. \u2018Go!\u2019", "stop mr lee go", 4, []),
        ("at 10:30 he said go", "At 10:30, he said: *go*...", 5, []),
        ("cafe\u0301 \ufb01ne sev\u00aden\u202c", "caf\u00e9 fine seven", 3, []),
        ("Irmak Stra\u00dfe", "\u0131rmak stra\u00dfe", 2, []),
        ("!SIL go <s> [noise], 1,000", "go 1,000 !SIL", 2, []),
        ("\u0561\u0575\u0578\u0589 \u300a\u4e94\u300b", "\u0561\u0575\u0578 \u4e94", 2, []),
        ("e' qui e' la", "e' qui e la", 4, [("e'", "e")]),
        ("ta?a ma? ma", "ta?a ma? ma?", 3, [("ma", "ma?")]),
        ("der Weg ist Ziel", "der weg ist Ziel", 4, [("Weg", "weg")]),
    ],
)
def test_only_the_words_of_two_files_count(reference, recognised, words, confusions):
    errors = between(f"a {reference}\n", f"a\t{recognised}\n")
    assert (errors.total.words, list(errors.confusions)) == (words, confusions)


def test_a_name_with_a_blank_may_have_no_words():
    assert between("my a\tgo\nmy b\tgo\n", "my a\tgo\nmy b\t\n").confusions == {("go", ""): 1}


def test_a_line_with_two_numbers_makes_no_ctm():
    text = "a from 1.5 2.5 up\nb go\nc go\n"
    assert between(text, text).total.words == 6


def test_a_word_with_a_space_counts_in_a_ctm_as_in_text():
    total = between("f 1 0.0 0.2 xe\nf 1 0.2 0.2 dap\n", "f 1 0.0 0.4 xe_dap\n").total
    assert (total.words, total.errors) == (2, 0)


def test_a_bliss_lexicon_says_what_counts_in_a_log():
    Path("log").write_text(segment("a", "s", "color going to go", "%hes colour uh gonna go"))
    Path("lexicon.xml").write_text(
        "<lexicon><lemma><orth>colour</orth><orth>color</orth><phon>k</phon></lemma>"
        "<lemma special='nonword'><orth>%hes</orth><phon>h</phon></lemma>"
        "<lemma><orth>uh</orth><phon>a</phon><eval/></lemma><lemma><orth>gonna</orth>"
        "<phon>g</phon><eval><tok>going</tok><tok>to</tok></eval></lemma></lexicon>"
    )
    total = api.wer("log", lexicon="lexicon.xml").total
    assert (total.words, total.errors) == (4, 0)


def test_a_log_has_the_encoding_that_it_declares():
    log = '<?xml version="1.0" encoding="KOI8-R"?>' + segment("a", "s", "\u0434\u0430", "")
    Path("log").write_bytes(log.encode("koi8-r"))
    assert api.wer("log").confusions == {("\u0434\u0430", ""): 1}


@pytest.mark.parametrize(
    ("errors", "words", "expected"), [(0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))]
)
def test_one_segment_has_wilsons_interval(errors, words, expected):
    found = between("a" + " w" * words, "a" + " w" * (words - errors)).confidence_interval()
    assert found == pytest.approx(expected, abs=1e-4)


def test_errors_that_come_in_a_burst_widen_the_interval_of_an_uncut_recording():
    said = [f"w{place}" for place in range(1000)]
    low, high = between("a " + " ".join(said), "a " + " ".join(said[200:])).confidence_interval()
    # Of ten blocks, two are wrong: none is drawn in 11 % of the draws, and five or more in 3 %.
    assert (low, high) == (0, 0.5)
