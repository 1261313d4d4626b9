"""Word errors from logs, and RASR's config syntax."""

import gzip
from pathlib import Path

import pytest

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.formats.rasr_config import RasrConfig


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
        # Three draws of the best or of the worst segment each have a chance of 1 in 27.
        "95 % confidence interval: 33.33 % to 100.00 %",
        "Substitutions: 2, deletions: 1, insertions: 1",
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
    assert errors.confusions == {("TWO", "TOO"): 1, ("", "OH"): 1}
    Path("found").write_text("a One two\nb\nc three\n")
    assert api.wer(["text", "found"]).confusions == {("one", "One"): 1}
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
