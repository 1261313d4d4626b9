import gzip
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sprint_bridge.speech.language.arpa import read_arpa, unigram_model, with_words, write_arpa
from sprint_bridge.util import text
from sprint_bridge.util.errors import DataError

PLAIN = """\\data\\
ngram 1=5
ngram 2=2

\\1-grams:
-99\t<s>\t-0.25
-0.5\t</s>
-2\t<unk>
-0.75\tfür\t0.125
-12.5\t12

\\2-grams:
-0.0625\t<s> für
0\tfür 12

\\end\\
"""
CMU_PREAMBLE = """#############################################################################
Beginning of data mark: \\data\\
ngram 1=nr            # number of 1-grams

\\1-grams:
p_1     wd_1 bo_wt_1
end of data mark: \\end\\

"""


def read(content):
    Path("lm").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_arpa(Path("lm"))


def rewritten(content):
    write_arpa(Path("written"), read(content))
    return Path("written").read_text("utf-8")


def table(model):
    return {
        " ".join(model.tokens[token] for token in tokens): (probability, backoff)
        for rows in model.ngrams
        for tokens, probability, backoff in rows.tolist()
    }


def test_the_values_are_the_files():
    model = read(PLAIN)
    assert (model.order, model.words) == (2, ["<unk>", "für", "12"])
    assert table(model) == {
        "<s>": (-99, -0.25),
        "</s>": (-0.5, 0),
        "<unk>": (-2, 0),
        "für": (-0.75, 0.125),
        "12": (-12.5, 0),
        "<s> für": (-0.0625, 0),
        "für 12": (0, 0),
    }


FORMS = {
    "srilm": "\n" + PLAIN,
    "old kenlm": PLAIN.replace("-99", "-inf").replace("<unk>", "<unk>\t0"),
    "kenlm with comments": "# Input file: a\n# Token count: 3\n" + PLAIN,
    "irstlm": PLAIN.replace("ngram 1=", "ngram  1=     ").replace("\n\n\\end", "\n\\end"),
    "cmu": CMU_PREAMBLE + PLAIN.replace("\t", "  ").replace("-99", "-99.9990"),
    "exponents": PLAIN.replace("-0.0625", "-6.25e-02").replace("-12.5", "-.125E+2"),
    "capitals": PLAIN.replace("s>", "S>").replace("gram", "GRAM").replace("data", "DATA"),
    "wrong counts": PLAIN.replace("1=5", "1=7").replace("2=2", "2=1"),
    "an empty order": PLAIN.replace("2=2", "2=2\nngram 3=0").replace("\\end", "\\3-grams:\n\\end"),
    "back-off in the last order": PLAIN.replace("für 12", "für 12 -1"),
    "a word twice": PLAIN.replace("-2\t<unk>", "-3 <unk>\n-2 <unk>\n-4 <unk>"),
    "indented": PLAIN.replace("\n", " \t\n  "),
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n") + "\x1a",
    "old mac": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "utf-16": PLAIN.encode("utf-16"),
    "latin": PLAIN.encode("cp1252"),
    "gzip": gzip.compress(PLAIN.encode()),
}


@pytest.mark.parametrize("block_bytes", [3, 2**16])
@pytest.mark.parametrize("form", FORMS)
def test_every_toolkits_form_is_written_back_as_the_plain_one(form, block_bytes, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_BYTES", block_bytes)
    assert rewritten(FORMS[form]) == PLAIN


def test_tokens_without_a_unigram_get_one():
    model = read("\\data\\\n\\1-grams:\n-1 a\n\\2-grams:\n-2 <s> b\n\\end\\")
    assert table(model) == {
        "<s>": (-99, 0),
        "</s>": (0, 0),
        "a": (-1, 0),
        "b": (-99, 0),
        "<s> b": (-2, 0),
    }


def test_a_word_in_two_encodings_is_one_word():
    content = (
        PLAIN.encode().replace(b"-2\t<unk>", b"-2\tf\xfcr").replace(b"<s> f\xc3\xbc", b"<s> f\xfc")
    )
    model = read(content)
    expected = table(read(PLAIN))
    del expected["<unk>"]
    assert (model.words, table(model)) == (["für", "12"], expected)


def test_added_words_get_a_probability_even_if_they_were_listed_without_one():
    model = read(PLAIN.replace("-12.5", "-99"))
    found = table(with_words(model, ["12", "für", "new"]))
    added = pytest.approx((math.log10(0.05 / 2), 0))
    assert found == table(model) | {"12": added, "new": added}
    assert table(model)["12"] == (-99, 0)


def test_only_blanks_and_tabs_part_words():
    assert read(PLAIN.replace("für", "a\u00a0b\u2028c\x85")).words[1] == "a\u00a0b\u2028c\x85"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-0.5", "nan", "line 7 .*`nan` stands where the logarithm of a 1-gram's probability"),
        ("-0.5", "-0,5", "line 7 .*`-0,5`"),
        ("-0.5", "inf", "line 7 .*`inf`"),
        ("0.125", "x", "line 9 .*`x`.*back-off weight"),
        ("<s> für", "für", "line 13 .*2 words.*too few"),
        ("<unk>", "a b c", "line 8 .*too many"),
        ("1=5", "1=many", "line 2 .*ngram 1=many"),
        ("2=2", "33=2", "line 3 .*between 1 and 32"),
        ("2=2", "2=250000000", "limit of 250,000,000 n-grams"),
        ("2=2", "2=2\nngram 3=4", "without any 3-gram"),
        ("\\2-grams", "\\1-grams", "line 12 .*out of order"),
        ("\\2-grams", "\\bigrams", "line 12 .*no section"),
        ("\\data\\", "iARPA\n\\data\\", "line 1 .*compile-lm"),
        ("\\data\\", "mmap lm\n\0", "binary"),
        ("\\data\\", "", r"without `\\data\\`"),
        pytest.param("<unk>", "x" * 70000, "line 8 .*longer than", id="long"),
    ],
)
def test_an_error_names_its_line(old, new, message):
    for line_end in ("\n", "\r\n"):
        with pytest.raises(DataError, match=message):
            read(PLAIN.replace(old, new).replace("\n", line_end))


def test_a_cut_file_is_refused_wherever_it_ends():
    content = PLAIN.encode()
    for size in range(len(content) - 1):
        with pytest.raises(DataError, match="language model lm"):
            read(content[:size])


PIECES = [b"", b"\n", b"\r", b" ", b"\\", b"-", b"e", b"9", b"\xc3", b"\0", b"<s>", b"\\3-grams:\n"]


@given(st.lists(st.tuples(st.integers(0, len(PLAIN)), st.integers(0, 3), st.sampled_from(PIECES))))
def test_a_mangled_file_is_refused_or_can_be_written_and_read_again(edits):
    content = PLAIN.encode()
    for start, length, piece in edits[:4]:
        content = content[:start] + piece + content[start + length :]
    try:
        once = rewritten(content)
    except DataError:
        return
    assert rewritten(once) == once


def test_numbers_are_read_as_python_reads_them_and_keep_their_digits():
    values = -(10 ** np.random.default_rng(0).uniform(-7, 1.9, 500))
    rows = "".join(f"{value:.9g} w{index}\n" for index, value in enumerate(values))
    content = f"\\data\\\n\\1-grams:\n{rows}\\end\\\n"
    np.testing.assert_allclose(read(content).ngrams[0]["log_probability"][2:], values, rtol=1e-7)
    again = read(rewritten(content)).ngrams[0]["log_probability"][2:]
    np.testing.assert_allclose(again, values, rtol=1e-6, atol=1e-6)


def test_the_unigram_model_has_the_relative_frequencies():
    found = table(unigram_model({"a": 5, "b": 1}, 2))
    expected = {"<s>": 1e-99, "</s>": 2 / 8, "a": 5 / 8, "b": 1 / 8}
    assert {word: value for word, (value, _) in found.items()} == pytest.approx(
        {word: math.log10(share) for word, share in expected.items()}
    )


def test_a_file_that_cannot_be_written_is_named():
    Path("file").touch()
    with pytest.raises(DataError, match="Cannot write file/lm"):
        write_arpa(Path("file/lm"), read(PLAIN))
