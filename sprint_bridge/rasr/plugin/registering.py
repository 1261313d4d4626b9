"""The entry for `librasr`. It imports nothing heavy, so that librasr can be loaded before NumPy."""

import importlib

from sprint_bridge.util.errors import ConfigError

_registered: set[str] = set()


def register_label_scorer(name: str = "sprint-bridge") -> None:
    """Makes our models the `label-scorer.type` of this name. Call it before making the search.

    From then on, `librasr.SearchAlgorithm` also checks its config and copies its arrays.
    """
    try:
        # Its ONNX Runtime may need a newer libstdc++ than the one that NumPy would load.
        librasr = importlib.import_module("librasr")
    except ImportError as error:
        raise ConfigError(
            f"Cannot import librasr: {error}. Its folder must be on PYTHONPATH, and it must be "
            "built for this Python. If it lacks a version of libstdc++, call "
            "`register_label_scorer` before you import NumPy or anything else that loads one."
        ) from error
    from sprint_bridge.rasr.plugin.label_scorer import LabelScorer
    from sprint_bridge.rasr.plugin.librasr_guards import guard_search_algorithm

    if not _registered:
        guard_search_algorithm()
    if name not in _registered:
        librasr.register_label_scorer_type(name, LabelScorer)
        _registered.add(name)
