"""The phoneme error rate of G2P, on a twentieth of a lexicon's words.

python -m benchmarks.pronouncing cmudict.dict [--words N]
"""

import argparse
import random
import time
from pathlib import Path

from sprint_bridge.speech.language.g2p import phoneme_errors, train_g2p
from sprint_bridge.speech.language.lexicon import read_lexicon


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lexicon", type=Path)
    parser.add_argument("--words", type=int, help="learn from only so many")
    parser.add_argument("--seed", type=int, default=0, help="chooses the held-out words")
    given = parser.parse_args()
    lexicon = read_lexicon(given.lexicon).words
    words = random.Random(given.seed).sample(list(lexicon), len(lexicon))
    held_out = words[: len(words) // 20]
    taught = words[len(held_out) :][: given.words]
    start = time.process_time()
    g2p = train_g2p({word: lexicon[word] for word in taught})
    learnt = time.process_time()
    predicted = g2p.predict(held_out)
    finished = time.process_time()
    # A word without a prediction counts as wholly wrong.
    counts = [phoneme_errors(predicted.get(word, ()), lexicon[word]) for word in held_out]
    phoneme_rate = sum(errors for errors, _ in counts) / sum(length for _, length in counts)
    word_rate = sum(errors > 0 for errors, _ in counts) / len(counts)
    print(f"Learnt from {len(taught)} words in {learnt - start:.1f} s of processor time.")
    print(f"Its own estimate: {100 * g2p.error_rate:.2f} % phoneme errors.")
    print(f"Predicted {len(predicted)} of {len(held_out)} words in {finished - learnt:.1f} s.")
    print(f"Phoneme errors: {100 * phoneme_rate:.2f} %. Words with any: {100 * word_rate:.1f} %.")


if __name__ == "__main__":
    main()
