"""Finds the likeliest graphones for the letters of words, by a beam search over many at once."""

from collections.abc import Sequence

import numpy as np

from sprint_bridge.speech.language.g2p_alignment import Entry
from sprint_bridge.speech.language.ngram_tree import END, FIRST_TOKEN, NgramTree, estimate_tree
from sprint_bridge.util.arrays import Array

_ORDER = 8
_BEAM_SIZE = 16
_BEAM_WIDTH_LOG10 = 4.0
_WORDS_AT_ONCE = 500


class GraphoneSearch:
    """An n-gram model of graphones, each of which is one letter with its phonemes.

    Args:
        text: the lexicon's words as `ngram_tree.joined` gives them, with graphones as tokens.
    """

    def __init__(self, graphones: Sequence[Entry], text: Array) -> None:
        self._phonemes = [()] * FIRST_TOKEN + [phonemes for _, phonemes in graphones]
        self._is_spoken = np.array(list(map(bool, self._phonemes)))
        self._tree: NgramTree = estimate_tree(text, len(self._phonemes), _ORDER)
        self._tokens: dict[str, list[int]] = {}
        for token in np.unique(text[text >= FIRST_TOKEN]).tolist():
            self._tokens.setdefault(graphones[token - FIRST_TOKEN][0], []).append(token)

    def knows(self, letter: str) -> bool:
        return letter in self._tokens

    def phonemes(self, words: Sequence[str]) -> list[tuple[str, ...]]:
        """Takes known letters only. A result is empty if no letter can be spoken."""
        by_length: dict[int, list[str]] = {}
        for word in dict.fromkeys(filter(None, words)):
            by_length.setdefault(len(word), []).append(word)
        found = {}
        for group in by_length.values():
            for start in range(0, len(group), _WORDS_AT_ONCE):
                batch = group[start : start + _WORDS_AT_ONCE]
                for word, path in zip(batch, self._best_paths(batch).tolist(), strict=True):
                    found[word] = tuple(one for token in path for one in self._phonemes[token])
        return [found.get(word, ()) for word in words]

    def _best_paths(self, words: list[str]) -> Array:
        """Maps N words of L letters to tokens [N, L]. The arrays here have a row a hypothesis."""
        owners = np.arange(len(words))
        states = self._tree.first_states(len(words))
        scores = np.zeros(len(words), np.float32)
        paths = np.zeros((len(words), 0), np.int64)
        for letters in zip(*words, strict=True):
            choices = [self._tokens[letters[owner]] for owner in owners.tolist()]
            parents = np.repeat(np.arange(len(owners)), list(map(len, choices)))
            tokens = np.concatenate(choices)
            steps, states = self._tree.advance(states[parents], tokens)
            scores = scores[parents] + steps
            kept = _pruned(owners[parents], states, scores)
            owners = owners[parents[kept]]
            paths = np.column_stack([paths[parents[kept]], tokens[kept]])
            states = states[kept]
            scores = scores[kept]
        scores += self._tree.advance(states, np.full(len(states), END))[0]
        is_silent = ~self._is_spoken[paths].any(axis=1)
        ranked = np.lexsort((-scores, is_silent, owners))
        return paths[ranked[np.searchsorted(owners[ranked], np.arange(len(words)))]]


def _pruned(owners: Array, states: Array, scores: Array) -> Array:
    """Returns the hypotheses to keep, by word: the best few, and only one for each state."""
    best = np.full(owners[-1] + 1, -np.inf, np.float32)
    np.maximum.at(best, owners, scores)
    near = np.flatnonzero(scores >= best[owners] - _BEAM_WIDTH_LOG10)
    near = near[np.lexsort((-scores[near], owners[near]))]
    _, firsts = np.unique(states[near] * len(best) + owners[near], return_index=True)
    near = near[np.sort(firsts)]
    ranks = np.arange(len(near)) - np.searchsorted(owners[near], owners[near])
    return near[ranks < _BEAM_SIZE]
