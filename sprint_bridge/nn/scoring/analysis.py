"""Which classes a model confuses."""

import csv
import io
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sprint_bridge.nn.data.dataset import Dataset
from sprint_bridge.nn.io.state_tying import class_phonemes, read_state_tying
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.nn.scoring.scored_data import ScoredData
from sprint_bridge.util.atomic import write_file, written_aside
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import printable
from sprint_bridge.util.outputs import new_output, new_picture

_MAX_PLOTTED_CLASSES = 64


@dataclass(frozen=True)
class Analysis:
    """A confusion matrix, of which only the cells that occur are kept."""

    labels: list[str]  # those that occur, in the order of their classes
    counts: Counter[tuple[str, str]]  # frames by (reference, best)

    @property
    def error_rate(self) -> float:
        return sum(count for _, count in self.confusions()) / max(self.counts.total(), 1)

    def confusions(self) -> list[tuple[tuple[str, str], int]]:
        """Returns the wrong pairs, the most frequent first."""
        return [(pair, count) for pair, count in self.counts.most_common() if pair[0] != pair[1]]


def analyze(
    model: AcousticModel,
    data: Dataset,
    phonemes: str | os.PathLike[str] | None,
    table: str | os.PathLike[str] | None,
    plot: str | os.PathLike[str] | None,
    force: bool,
) -> Analysis:
    """See `api.analyze`."""
    table_path = new_output(table, force) if table else None
    plot_path = new_picture(plot, force) if plot else None
    counts = Counter[tuple[str, str]]()
    if model.blank is not None:
        raise ConfigError("A CTC model has no reference for each frame. Use `eval` or `classify`.")
    merged = class_phonemes(read_state_tying(os.fspath(phonemes))) if phonemes else {}
    if merged and (count := max(merged) + 1) != model.classes:
        raise ConfigError(
            f"The state tying {phonemes} has {count} classes, but {model} has {model.classes}. "
            "Give the one that the model was trained with."
        )
    names = [merged.get(index, name) for index, name in enumerate(model.labels)]
    for _, values, labels in ScoredData(model, data, "Analysing").with_references():
        pairs = zip(labels.argmax(1) if labels.ndim == 2 else labels, values.argmax(1), strict=True)
        counts.update((names[wanted], names[found]) for wanted, found in pairs)
    seen = {name for pair in counts for name in pair}
    analysis = Analysis([name for name in dict.fromkeys(names) if name in seen], counts)
    if table_path:
        with (
            written_aside(table_path) as aside,
            aside.open("w", encoding="utf-8", newline="") as file,
        ):
            file.writelines(_table_lines(analysis))
    if plot_path:
        write_file(plot_path, _picture(analysis))
    return analysis


def _table_lines(analysis: Analysis) -> Iterator[str]:
    """Nearly all cells are zero, and there are 144 million of them for 12,000 classes."""
    columns = {label: index for index, label in enumerate(analysis.labels)}
    rows = defaultdict[str, dict[int, int]](dict)
    for (reference, best), count in analysis.counts.items():
        rows[reference][columns[best]] = count
    yield ",".join(["reference \\ best", *map(_cell, columns)]) + "\r\n"
    for reference in columns:
        cells = ["0"] * len(columns)
        for column, count in rows[reference].items():
            cells[column] = str(count)
        yield f"{_cell(reference)},{','.join(cells)}\r\n"


def _cell(label: str) -> str:
    """Quotes a label, and keeps a spreadsheet from taking it for a formula."""
    guard = "'" if label.startswith(("=", "+", "-", "@")) else ""
    csv.writer(cell := io.StringIO(), lineterminator="").writerow([guard + printable(label)])
    return cell.getvalue()


def _picture(analysis: Analysis) -> bytes:
    from matplotlib.figure import Figure

    totals = Counter[str]()
    for (reference, _), count in analysis.counts.items():
        totals[reference] += count
    frequent = set(sorted(analysis.labels, key=lambda label: -totals[label])[:_MAX_PLOTTED_CLASSES])
    labels = [label for label in analysis.labels if label in frequent]
    shares = np.array([[analysis.counts[r, b] / max(totals[r], 1) for b in labels] for r in labels])
    side = 4 + len(labels) / 8
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    # The root makes rare confusions visible beside the diagonal.
    image = axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
    ticks = np.array([0, 0.01, 0.1, 0.25, 0.5, 1])
    bar = figure.colorbar(image, label="share of the reference's frames", shrink=0.8)
    bar.set_ticks(np.sqrt(ticks).tolist(), labels=[f"{tick:.0%}" for tick in ticks])
    texts = [printable(label) for label in labels]
    axes.set_xticks(range(len(labels)), texts, rotation=90, fontsize=8, parse_math=False)
    axes.set_yticks(range(len(labels)), texts, fontsize=8, parse_math=False)
    part = f", {len(labels)} most frequent classes" if len(labels) < len(analysis.labels) else ""
    axes.set(
        xlabel="best", ylabel="reference", title=f"{analysis.error_rate:.1%} frame error{part}"
    )
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()
