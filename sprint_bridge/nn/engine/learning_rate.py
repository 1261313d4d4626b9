"""Each epoch's learning rate, by RETURNN's rules. Needs no TensorFlow."""

import re
import statistics
from collections.abc import Collection

from sprint_bridge.nn.config.update import RateSettings
from sprint_bridge.nn.io.learning_rates import History
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import log


def learning_rate(settings: RateSettings, history: History, epoch: int, pretrain: int = 0) -> float:
    """`pretrain` is the number of pretrain epochs."""
    if settings.is_fixed:
        return settings.initial
    if epoch in history:
        return history[epoch].learning_rate
    if pretrain and settings.pretrain_rate is not None and epoch <= pretrain + 1:
        return settings.pretrain_rate if epoch <= pretrain else settings.initial
    if epoch in settings.listed:
        return settings.listed[epoch]
    rates = dict(settings.listed) | {e: record.learning_rate for e, record in history.items()}
    earlier = sorted(e for e in rates if e < epoch)
    if not earlier:
        return settings.initial
    rate = rates[earlier[-1]]
    wait = settings.min_epochs_per_rate
    is_held = wait > 1 and (len(earlier) < wait or len({rates[e] for e in earlier[-wait:]}) > 1)
    change = None if is_held else _change(settings, history, earlier, epoch)
    if change is None:
        return rate
    if change > settings.threshold:
        return max(settings.decay(rate), settings.minimum)
    if settings.control != "newbob_multi_epoch" or change < settings.growth_threshold:
        return settings.growth(rate)
    return rate


class MeasureCheck:
    """Tells the log which score steers the learning rate, at the start and when that changes."""

    def __init__(self) -> None:
        self._used: str | None = None

    def check(self, settings: RateSettings, scores: Collection[str]) -> None:
        """Refuses a measure whose set or kind is not among the `scores`. One of a layer that is not
        there yet, or any more, has a stand-in, on which published configs rely."""
        if settings.control == "constant":
            return
        measure = settings.error_measure
        used = error_key(settings, scores)
        is_found = used and used.removesuffix("_output") == measure.removesuffix("_output")
        problem = (
            f"`learning_rate_control_error_measure` is `{measure}`, but the scores are "
            f"{', '.join(scores)}."
        )
        if measure and not is_found and _without_layer(measure) not in map(_without_layer, scores):
            raise ConfigError(f"{problem} Name one of them.")
        if used != self._used:
            self._used = used
            if measure and not is_found:
                log.warning("%s Using `%s`.", problem, used)
            log.info("The learning rate follows `%s`, by %s.", used, settings.control)


def error_key(settings: RateSettings, scores: Collection[str]) -> str | None:
    wanted = [settings.error_measure, f"{settings.error_measure}_output"]
    wanted += [_without_layer(settings.error_measure), "dev_score", "dev_score_output"]
    for prefix in ("dev_score", "dev_"):
        wanted += sorted(key for key in scores if key.startswith(prefix))
    wanted += ["train_score", "train_score_output"]
    wanted += sorted(key for key in scores if key.startswith("train_score"))
    return next((key for key in wanted if key in scores), None)


def _without_layer(key: str) -> str:
    """Returns a score's set and kind, which are its whole key in a network with one loss."""
    return re.sub(r"(_score|_error)_.*", r"\1", key)


def _change(
    settings: RateSettings, history: History, earlier: list[int], epoch: int
) -> float | None:
    """Returns the change in error that decides about `epoch`, or None if the rate stays."""
    is_multi = settings.control == "newbob_multi_epoch"
    is_waiting = is_multi and settings.update_interval > 1 and epoch % settings.update_interval != 1
    if settings.control == "constant" or is_waiting:
        return None
    epochs = earlier[-1 - (settings.mean_over_epochs if is_multi else 1) :]
    scores = [history[e].scores if e in history else {} for e in epochs]
    keys = {error_key(settings, epoch_scores) for epoch_scores in scores}
    if len(epochs) < 2 or len(keys) > 1 or (key := keys.pop()) is None:
        return None
    changes = []
    for later, before, after in zip(epochs[1:], scores, scores[1:], strict=False):
        change = after[key] - before[key]
        if settings.control != "newbob_abs":
            change /= abs((before if settings.divide_by_old else after)[key]) or 1e-30
            if settings.relative_to_rate and history[later].learning_rate and settings.initial:
                change /= history[later].learning_rate / settings.initial
        changes.append(change)
    return statistics.fmean(changes)
