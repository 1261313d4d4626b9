"""Checks what a CTC model's files call its blank and its word separator against what it does."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.markers import is_marker
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.vocabulary import separator_labels
from sprint_bridge.nn.frontends.front_end import FrontEnd
from sprint_bridge.nn.io.checkpoint import Checkpoint, Position
from sprint_bridge.nn.pretrained.model import Pretrained
from sprint_bridge.nn.scoring.loading import ModelSource
from sprint_bridge.nn.scoring.scorer import Scorer
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.log import log

_BLANK_SIGNS = ("_", "-", "*", "\u03b5", "\u2205")
# A model with a sound blank may give these in silence too.
_NON_SPEECH = re.compile(r"sil|noise|nsn|spn|unk|pau|^sp$|^h#$", re.I)
_MIN_BLANK_POSTERIOR = 1e-3
_MIN_RIVAL_POSTERIOR = 0.1
# In wav2vec2-base-960h the labels that training never had lie 18 below the median letter, and the
# rarest letter 4.
_UNUSED_LABEL_GAP_NATS = 10.0


@dataclass(frozen=True)
class Response:
    """What a model gives for a test signal: silence, a rising tone, and silence again.

    Attributes:
        in_silence: each label's mean posterior [C] in the silence.
        peaks: each label's highest log posterior [C] in all of it.
    """

    in_silence: Array
    peaks: Array

    @classmethod
    def of(cls, scorer: Scorer, front_end: FrontEnd) -> "Response":
        rate = front_end.sample_rate
        steps = np.arange(2 * rate)
        sweep = 0.3 * np.sin(np.pi / 2 * steps**2 / len(steps))  # up to half the rate
        samples = np.pad(sweep, 3 * rate // 2)
        samples += np.random.default_rng(0).normal(0, 1e-4, len(samples))
        features = front_end.features(samples.astype(np.float32))
        scores = scorer.log_posteriors(Segment(None, features))
        edge = max(len(scores) // 4, 1)
        quiet = np.concatenate([scores[:edge], scores[-edge:]])
        return cls(np.exp(quiet).mean(axis=0), scores.max(axis=0))


def with_checked_labels(model: Pretrained) -> Pretrained:
    """Runs a converted CTC model once, and corrects the roles in its vocabulary."""
    named = model.vocabulary
    assert named
    checkpoint = Checkpoint(model.graph.describe(), {}, Position(0), unread=model.weights)
    settings = Settings(None, {"device": "cpu"}, "forward")
    scorer = Scorer(ModelSource(settings, model.graph, checkpoint, Path(model.name)))
    response = Response.of(scorer, model.front_end)
    blank = checked_blank(named.labels, named.blank, response, is_given=False)
    separator = checked_separator(named.labels, blank, named.word_separator, response)
    markers = named.markers | {blank}
    checked = replace(named, blank=blank, word_separator=separator, markers=markers)
    return replace(model, vocabulary=checked)


def checked_blank(labels: Sequence[str], named: int, response: Response, is_given: bool) -> int:
    """Returns another label if the model gives that in silence, and `named` not.

    fairseq's models have `<pad>`, for example, but `<s>` is their blank. What the user has
    chosen (`is_given`) stays, with a warning.
    """
    if response.in_silence[named] >= _MIN_BLANK_POSTERIOR:
        return named
    separators = separator_labels(labels)
    pauses = {i for i, label in enumerate(labels) if _NON_SPEECH.search(label) or i in separators}
    signs = [i for i, label in enumerate(labels) if is_marker(label) or label in _BLANK_SIGNS]
    rival = max(set(signs) - pauses, key=response.in_silence.__getitem__, default=named)
    if not is_given and response.in_silence[rival] >= _MIN_RIVAL_POSTERIOR:
        message = "The blank is taken to be %r, as the model gives that in silence, and never %r."
        log.warning(message, labels[rival], labels[named])
        return rival
    if (best := int(response.in_silence.argmax())) not in pauses:
        log.warning(
            "The blank is in doubt: in silence the model gives %r (label %d), and never %r. "
            "Check the order of the labels, and the front end.",
            *(labels[best], best, labels[named]),
        )
    return named


def checked_separator(
    labels: Sequence[str], blank: int, named: int | None, response: Response
) -> int | None:
    """Returns the label that the model puts between words, if it has been trained with one."""
    candidates = [i for i in (named, *separator_labels(labels)) if i is not None and i != blank]
    if not candidates:
        return None
    letters = [i for i, label in enumerate(labels) if i != blank and not is_marker(label)]
    floor = np.median(response.peaks[letters or candidates]) - _UNUSED_LABEL_GAP_NATS
    separator = next((i for i in candidates if response.peaks[i] > floor), None)
    if separator != candidates[0]:
        message = "The model never gives %r, so %s is taken to stand between words."
        other = "nothing" if separator is None else repr(labels[separator])
        log.warning(message, labels[candidates[0]], other)
    return separator
