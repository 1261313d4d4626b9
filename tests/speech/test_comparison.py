"""Character errors, and two sets of hypotheses against each other."""

from pathlib import Path

import pytest

from sprint_bridge import api
from sprint_bridge.cli.main import main


def write(name, lines):
    Path(name).write_text("".join(f"u{n} {line}\n" for n, line in enumerate(lines)))


@pytest.mark.parametrize(
    ("said", "heard", "first"),
    [
        ("the cat sat.", "thecat sit", "Word error rate: 100.00 % (3 errors in 3 words)"),
        (
            "今天天气很好。",
            "今天 天器 好",
            "Character error rate: 33.33 % (2 errors in 6 characters)",
        ),
    ],
)
def test_characters_lead_where_words_are_not_spaced(said, heard, first, capsys):
    write("said", [said])
    write("heard", [heard])
    assert main(["wer", "said", "heard"]) == 0
    printed = capsys.readouterr().out
    assert printed.splitlines()[0] == first
    assert not said.isascii() or "(1 errors in 9 characters)" in printed


def test_a_paired_bootstrap_sees_a_small_but_steady_gain(capsys):
    """Each alone has a wide interval, as half of the segments are all wrong."""
    write("said", ["a b c d"] * 100)
    write("first", ["x x x x"] * 50 + ["a b c x"] * 12 + ["a b c d"] * 38)
    write("second", ["x x x x"] * 50 + ["a b c d"] * 50)
    write("third", ["x x x x"] * 50 + ["a b c d"] * 36 + ["a b c x"] * 14)
    first, second, third = (api.wer("said", name) for name in ("first", "second", "third"))
    assert first.confidence_interval()[0] < second.total.rate
    gain = first.compare(second)
    error = 1.96 * (0.12 * 0.88 / 100) ** 0.5 / 4
    assert (gain.difference, gain.p_value < 0.01) == (pytest.approx(-0.03), True)
    assert (gain.low, gain.high) == pytest.approx((-0.03 - error, -0.03 + error), abs=0.004)
    assert (first.compare(third).p_value > 0.5, first.compare(first).p_value) == (True, 1)
    assert main(["wer", "said", "first", "--compare", "second"]) == 0
    assert "the second is better" in capsys.readouterr().out
