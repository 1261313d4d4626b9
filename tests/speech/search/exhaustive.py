"""Small random tasks, and their solution by trying every word sequence."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sprint_bridge.speech.language.lexicon import BLANK, SILENCE, bliss_lexicon
from sprint_bridge.speech.search.beam import BeamSearch

CLASSES = 4


@dataclass
class Task:
    is_ctc: bool
    pause: int
    words: dict  # to pronunciations
    tokens: dict
    order: int
    ngrams: dict  # to log10 probability and back-off

    def write(self, folder=Path()):
        words = {
            word: [tuple(map(str, one)) for one in spoken] for word, spoken in self.words.items()
        }
        pause = (BLANK if self.is_ctc else SILENCE, str(self.pause))
        inventory = [str(number) for number in range(CLASSES)]
        (folder / "lexicon.xml").write_bytes(bliss_lexicon(inventory, words, self.tokens, pause))
        lines = ["\\data\\"]
        for order in range(1, self.order + 1):
            lines.append(f"\\{order}-grams:")
            for gram, (probability, backoff) in self.ngrams.items():
                if len(gram) == order:
                    lines.append(f"{probability} {' '.join(gram)} {backoff or ''}")
        (folder / "lm.arpa").write_text("\n".join([*lines, "\\end\\"]))

    def open(self):
        self.write()
        return BeamSearch.of_files(Path("lexicon.xml"), Path("lm.arpa"), Path())

    def log10(self, gram):
        if gram in self.ngrams:
            return self.ngrams[gram][0]
        return self.ngrams.get(gram[:-1], (0, 0))[1] + self.log10(gram[1:])

    def language_cost(self, words, scales):
        seen = [self.tokens.get(word, (word,)) for word in words]
        tokens = ("<s>", *itertools.chain(*seen), "</s>")
        grams = (tokens[: end + 1][-self.order :] for end in range(1, len(tokens)))
        cost = -math.log(10) * sum(map(self.log10, grams))
        return scales.lm * cost + scales.word_penalty * sum(map(bool, seen))

    def solve(self, costs, scales):
        """Returns the least cost of each word sequence that fits into the frames."""
        frames = len(costs)
        rows = costs.astype(float).T.tolist()
        best = {}

        def held(before, label):
            """From the costs of the first t frames, those with the label for one or more last."""
            after = [math.inf]
            for frame in range(frames):
                after.append(min(before[frame], after[frame]) + rows[label][frame])
            return after

        def visit(words, reached, last):
            paused = held(reached, self.pause)
            if (cost := min(reached[-1], paused[-1])) < math.inf:
                said = tuple(word for word in words if word != "[noise]")
                cost += self.language_cost(words, scales)
                best[said] = min(best.get(said, math.inf), cost)
            for word, pronunciations in self.words.items():
                for spoken in pronunciations if word != "unlisted" else ():
                    now = reached
                    for before, label in zip((last, *spoken), spoken, strict=False):
                        if self.is_ctc and before == label:
                            now = held(now, self.pause)
                        elif self.is_ctc or now is reached:
                            now = list(map(min, now, held(now, self.pause)))
                        now = held(now, label)
                    if min(now) < math.inf:
                        visit((*words, word), now, spoken[-1])

        visit((), [0.0] + [math.inf] * frames, None)
        return best


def random_task(seed, is_ctc, order):
    """It has homophones, shared prefixes, a noise, and n-grams without their prefix or suffix."""
    random = np.random.default_rng(seed)
    pause = int(random.integers(CLASSES))
    labels = [label for label in range(CLASSES) if label != pause or not is_ctc]

    def pronunciation():
        return tuple(random.choice(labels, random.choice([1, 2, 2, 3, 3])).tolist())

    names = ["a", "b", "c", "d", "a b", "colour", "[noise]", "unlisted"]
    names = names[: random.choice([1, 4, 8, 8, 8])]
    words = {
        name: sorted({pronunciation() for _ in range(random.integers(1, 3))}) for name in names
    }
    tokens = {"a b": ("a", "b"), "colour": ("c",), "[noise]": ()}
    vocabulary = ["<s>", "</s>", "a", "b", "c", "d", "<unk>"]
    ngrams = {}
    for length in range(1, order + 1):
        grams = list(itertools.product(vocabulary, repeat=length))
        share = 1 if length == 1 else random.choice([0.05, 0.3, 0.7])
        for gram in grams:
            if random.random() < share or gram == grams[-1]:
                backoff = round(random.uniform(-1, 0.3), 3) * int(random.random() < 0.7)
                ngrams[gram] = (round(random.uniform(-2, 0), 3), backoff)
    return Task(is_ctc, pause, words, tokens, order, ngrams)
