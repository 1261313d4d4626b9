"""Estimated language models, against Chen and Goodman's formulas written out plainly."""

import functools
import itertools
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sprint_bridge.speech.language.arpa import read_arpa, write_arpa
from sprint_bridge.speech.language.estimation import model_of_text, read_lines
from sprint_bridge.speech.language.kneser_ney import best_order, kneser_ney
from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.util.errors import BridgeError


def plain_model(sentences, order, vocabulary):
    """Returns p(word, context), and the discounts of each order."""
    padded = [("<s>", *sentence, "</s>") for sentence in sentences]
    seen = Counter(
        s[i : i + n] for s in padded for n in range(1, order + 1) for i in range(len(s) - n + 1)
    )
    del seen["<s>",]
    preceding = Counter(gram[1:] for gram in seen)
    counts = {g: c if len(g) == order or g[0] == "<s>" else preceding[g] for g, c in seen.items()}
    discounts = {}
    for length in range(1, order + 1):
        n = Counter(count for gram, count in counts.items() if len(gram) == length)
        discounts[length] = [0, 0.5, 1, 1.5]
        if n[1] and n[2] and n[3] and n[4]:
            y = n[1] / (n[1] + 2 * n[2])
            found = [1 - 2 * y * n[2] / n[1], 2 - 3 * y * n[3] / n[2], 3 - 4 * y * n[4] / n[3]]
            discounts[length] = [0, *found] if min(found) > 0 else discounts[length]

    @functools.cache
    def following(context):
        return {w: counts[(*context, w)] for w in vocabulary if (*context, w) in counts}

    def probability(word, context):
        lower = probability(word, context[1:]) if context else 1 / len(vocabulary)
        if not (after := following(context)):
            return lower
        taken = {w: discounts[len(context) + 1][min(count, 3)] for w, count in after.items()}
        own = after.get(word, 0) - taken.get(word, 0)
        return (own + sum(taken.values()) * lower) / sum(after.values())

    return probability, discounts


def backing_off(model):
    """Returns p(word, context) as any reader of the ARPA file computes it."""
    rows = {
        tuple(model.tokens[token] for token in tokens): (float(score), float(backoff))
        for level in model.ngrams
        for tokens, score, backoff in level.tolist()
    }

    def probability(word, context):
        if (*context, word) in rows:
            return 10 ** rows[(*context, word)][0]
        return 10 ** rows.get(context, (0, 0))[1] * probability(word, context[1:])

    return probability


def check(model, sentences, order, contexts):
    vocabulary = model.tokens[1:]
    expected, discounts = plain_model(sentences, order, vocabulary)
    found = backing_off(model)
    for context in contexts:
        shares = [found(word, context) for word in vocabulary]
        assert shares == pytest.approx([expected(word, context) for word in vocabulary], rel=1e-4)
        assert sum(shares) == pytest.approx(1, abs=1e-4)
    return discounts


@given(
    st.lists(st.lists(st.sampled_from("abc"), max_size=5), min_size=1, max_size=8).filter(any),
    st.integers(1, 5),
)
def test_tiny_texts_in_every_context(sentences, order):
    model = kneser_ney(sentences, order, ["unseen"])
    tails = [c for n in range(order) for c in itertools.product(["a", "b", "unseen"], repeat=n)]
    check(model, sentences, order, tails + [("<s>", *c) for c in tails if len(c) < order - 1])


@pytest.mark.parametrize("order", [1, 3])
def test_a_text_large_enough_for_its_own_discounts_through_an_arpa_file(order):
    random = np.random.default_rng(0)
    sentences = [[str(n % 300) for n in random.zipf(1.4, 6)] for _ in range(400)]
    write_arpa(Path("lm"), kneser_ney(sentences, order, ["unseen"]))
    model = read_arpa(Path("lm"))
    contexts = [("<s>", *s)[i : i + order - 1] for s in sentences[:6] for i in range(5)]
    discounts = check(model, sentences, order, contexts)
    assert (model.order, [0, 0.5, 1, 1.5] in discounts.values()) == (order, False)
    assert model.words[model.ngrams[0]["log_probability"][2:].argmin()] == "unseen"


def test_the_best_order_is_that_of_the_source():
    random = np.random.default_rng(0)
    free = random.integers(0, 9, (300, 12))
    chained = np.cumsum(random.integers(1, 3, (300, 12)), axis=1) % 9
    for numbers, order in ((free, 1), (chained, 2)):
        sentences = [list(map(str, row[: random.integers(1, 13)])) for row in numbers]
        assert best_order(sentences[:250], [*sentences[250:], ["unknown"]]) == order


@pytest.mark.parametrize(("phrase", "end"), [("new york", ["new_york"]), ("x", ["New", "York"])])
def test_a_text_is_read_in_the_lexicons_spelling(phrase, end):
    Path("text").write_bytes("\ufeffDon\u2019t go!\r\n\r\n<s> “GO” New York. </s>".encode())
    lexicon = Lexicon({word: [("x",)] for word in ("don't", "go", phrase)})
    assert model_of_text(read_lines(Path("text")), lexicon, 2).words == ["don't", "go", *end]


def test_what_cannot_be_estimated_is_refused():
    with pytest.raises(BridgeError, match="no words"):
        kneser_ney([[]], 2)
    with pytest.raises(BridgeError, match="--lm-order is 0"):
        kneser_ney([["a"]], 0)
    write_arpa(Path("lm"), kneser_ney([["a"]], 2))
    with pytest.raises(BridgeError, match="goes to --lm"):
        read_lines(Path("lm"))
