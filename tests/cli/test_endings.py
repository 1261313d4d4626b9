"""The names that `--output` takes, and what reaches the file."""

from pathlib import Path

import pytest

from sprint_bridge.cli.endings import chosen_format
from sprint_bridge.cli.main import main
from sprint_bridge.cli.printing import output_lines


@pytest.mark.parametrize(
    "command",
    [
        "transcribe system a.wav --output a.docx",
        "transcribe system a.wav --output a.txt.gz",
        "transcribe system a.wav --format srt --output a.vtt",
        "transcribe system a.wav --ctm --output a.PDF",
        "align system a.wav --output a.ass",
        "align system a.wav --output a.txt",
        "pronounce --lexicon words.dic go --output a.xml",
        "classify am.config --data dev.hdf --output a.json",
        "forward am.config --output a.npy",
        "priors am.config --output a.xml.gz",
    ],
)
def test_a_format_that_cannot_be_written_is_refused_before_any_work(command, capsys):
    assert main(command.split()) == 2
    assert "cannot be written here. End the name in ." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "output", "expected"),
    [
        (None, "dev.hyp", "text"),
        (None, "a.txt", "text"),
        (None, "a.jsonl", "json"),
        (None, "a.SRT", "srt"),
        ("ctm", "a.txt", "ctm"),
        ("srt", "run.2", "srt"),
        ("srt", "from.mp4/", "srt"),
    ],
)
def test_other_endings_are_taken(given, output, expected):
    assert chosen_format(given, False, output, ["text", "ctm", "json", "srt"]) == expected


def test_only_control_characters_are_escaped_in_results():
    typography = "a\u00adb\u200f\u00a0\u202f\uf1a0\u180e"
    with output_lines("out", force=False) as write:
        write(typography, "\x1b[0m\n\t\u2028")
    assert Path("out").read_text("utf-8") == typography + "\t" + r"\x1b[0m\n\t\u2028" + "\n"
