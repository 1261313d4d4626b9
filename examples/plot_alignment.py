"""Transcribes a short recording, and draws the tiers of its TextGrid below its waveform.

    python examples/plot_alignment.py SYSTEM AUDIO "its transcript" picture.png

It needs matplotlib and soundfile. The README's transcript and picture come from it.
"""

import argparse
from collections.abc import Iterable

import numpy as np
import soundfile
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sprint_bridge import api


def draw_tier(axes: Axes, name: str, intervals: Iterable[tuple[float, float, str]]) -> None:
    """Each interval is a start and an end in seconds, and a label."""
    style = {"rotation": 90, "size": 7.5} if name == "phones" else {}  # A phone can be 30 ms.
    for start, end, label in intervals:
        axes.axvspan(start, end, facecolor="#e4eefa", edgecolor="#2b5d9b", linewidth=0.8)
        axes.text((start + end) / 2, 0.5, label, ha="center", va="center", **style)
    axes.set_ylabel(name, rotation=0, ha="right", va="center")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("system", "audio", "transcript", "picture"):
        parser.add_argument(name)
    arguments = parser.parse_args()

    recogniser = api.Recogniser(arguments.system)
    print(recogniser.transcribe(arguments.audio).text)
    words = recogniser.align(arguments.audio, arguments.transcript).words
    samples, rate = soundfile.read(arguments.audio)

    figure = Figure(figsize=(11, 2.5), layout="constrained")
    waveform, word_tier, phone_tier = figure.subplots(3, sharex=True, height_ratios=(3, 1, 1.2))
    waveform.plot(np.arange(len(samples)) / rate, samples, color="#444444", linewidth=0.4)
    draw_tier(word_tier, "words", [(w.start, w.end, w.text) for w in words])
    draw_tier(phone_tier, "phones", [(p.start, p.end, p.text) for w in words for p in w.phones])
    for axes in figure.axes:
        axes.set_yticks([])
    phone_tier.set(xlabel="seconds", xlim=(words[0].start - 0.1, words[-1].end + 0.1))
    figure.savefig(arguments.picture, dpi=100)


if __name__ == "__main__":
    main()
