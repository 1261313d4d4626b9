import codecs
import gzip
import math
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sprint_bridge.errors import DataError
from sprint_bridge.formats.corpus import read_corpus
from sprint_bridge.formats.learning_rates import EpochRecord, format_history, read_history
from sprint_bridge.formats.prior import read_log_prior, write_log_prior
from sprint_bridge.formats.state_tying import read_state_tying
from sprint_bridge.formats.vocabulary import read_vocabulary

PRIOR = np.log([0.5, 0.25, 0.125, 0.125])
LINES = "".join(f"{value:.18e}\n" for value in PRIOR)
XML = f'<?xml version="1.0"?>\n<vector-f32 size="4">\n{LINES.replace(chr(10), " ")}\n</vector-f32>'


def saved(content):
    Path("file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return "file"


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.replace("\n", " "),
        LINES.replace("\n", ","),
        LINES.replace("\n", "\r\n\r\n"),
        XML,
        XML.replace("\n", ""),
        gzip.compress(XML.encode()),
        codecs.BOM_UTF8 + LINES.encode(),
        LINES.encode("utf-16"),
        struct.pack("<I4f", 4, *PRIOR),
    ],
    ids=range(10),
)
def test_priors_as_people_save_them(content):
    np.testing.assert_allclose(read_log_prior(saved(content), 4), PRIOR, rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0.5 0.25 0.125 0.125", "plain probabilities"),
        ("40 20 10 0", "counts"),
        ("-1 -2 -3", "file has 3 values, but the network has 4"),
        ("-1\n-0,5\n-3\n-4", "Line 2 of the prior file holds '-0,5'"),
        ("-1 nan -3 -4", "NaN"),
        ("", "empty"),
    ],
)
def test_wrong_priors_name_their_cause(content, message):
    with pytest.raises(DataError, match=re.escape(message)):
        read_log_prior(saved(content), 4)


def test_an_unseen_class_gets_the_floor_and_one_warning(capsys):
    assert read_log_prior(saved("-1 -inf -3 -90")).tolist() == [-1, -3, -3, -3]
    assert capsys.readouterr().err.count("warning") == 1


@pytest.mark.parametrize("name", ["prior.txt", "prior.xml"])
def test_prior_round_trip(name):
    write_log_prior(Path(name), PRIOR)
    np.testing.assert_allclose(read_log_prior(name), PRIOR, rtol=1e-6)


def test_learning_rate_files_of_all_ages():
    text = """{
    1: EpochData(learningRate=np.float64(0.001), error={':meta:on': 'gpu', 'a': np.float32(-2)}),
    2: EpochData(learning_rate=0.5, error=1.5),
    3: EpochData(learningRate=0.25, error={'x': float('inf'), 'y': inf}),
    4: EpochData(learningRate=0.125, error={}),
    }"""
    assert read_history(Path(saved(text))) == {
        1: EpochRecord(0.001, {"a": -2.0}),
        2: EpochRecord(0.5, {"dev_score": 1.5}),
        3: EpochRecord(0.25, {"x": math.inf, "y": math.inf}),
        4: EpochRecord(0.125, {}),
    }


def test_a_learning_rate_file_is_not_run():
    with pytest.raises(DataError, match="learning_rate_file"):
        read_history(Path(saved("{1: open('made', 'w')}")))
    assert not Path("made").exists()


def test_our_learning_rate_file_reads_as_i6_core_reads_it():
    text = format_history({1: EpochRecord(np.float32(0.5), {"dev_score": np.float64(2)})})
    names = {"EpochData": lambda learningRate, error: (learningRate, error)}  # noqa: N803
    assert eval(text, names) == {1: (0.5, {"dev_score": 2.0})}


@pytest.mark.parametrize(
    "content", ["a\r\nb\r\n\r\nü\r\n", "b 1\na 0\nü 2", "{'a': 0, 'b': 1, 'ü': 2}"]
)
def test_vocabularies(content):
    assert read_vocabulary(saved(content)) == ["a", "b", "ü"]


def test_corpus_with_include_subcorpus_and_markup():
    Path("part.xml").write_text(
        '<corpus name="c"><recording name="r"><speaker name="s"/><segment start="1" end="3">'
        "<orth>\n a  <noise>uh</noise> b</orth></segment></recording></corpus>"
    )
    text = """<corpus name="c"><speaker-description name="s"><gender>female</gender>
        </speaker-description>
        <subcorpus name="sub"><include file="part.xml"/></subcorpus></corpus>"""
    _, (segment,) = read_corpus(saved(text))
    assert tuple(vars(segment).values()) == ("c/sub/r/1", 2.0, "a uh b ", "s", "female")


PIECES = [
    "-1.5",
    "0",
    " ",
    "\n",
    "{",
    "}",
    ":",
    "<",
    ">",
    "a.0",
    "'",
    "EpochData(",
    ")",
    ",",
    "\0",
    "²",
]


@pytest.mark.parametrize(
    "reader", [read_log_prior, read_history, read_state_tying, read_vocabulary, read_corpus]
)
@given(content=st.binary(max_size=30) | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_bytes_are_read_or_refused_by_name(reader, content):
    Path("odd.bytes").write_bytes(content if isinstance(content, bytes) else content.encode())
    message = "odd.bytes"
    try:
        reader("odd.bytes")
    except DataError as error:
        message = str(error)
    assert "odd.bytes" in message
