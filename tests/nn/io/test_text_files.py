import codecs
import gzip
import math
import pickle
import re
import struct
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sprint_bridge.nn.config.files import read_config
from sprint_bridge.nn.data.vocabulary import read_vocabulary
from sprint_bridge.nn.io.bliss import read_corpus
from sprint_bridge.nn.io.learning_rates import EpochRecord, format_history, read_history
from sprint_bridge.nn.io.prior import read_log_prior, write_log_prior
from sprint_bridge.nn.io.state_tying import read_state_tying
from sprint_bridge.util.errors import ConfigError, DataError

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
        (XML[:-9], "not well-formed"),
        (XML.replace('"4"', '"5"'), "states 5 values but holds 4"),
        ("<matrix-f32>-1 -2 -3 -4</matrix-f32>", "not one <vector-f32>"),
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


@pytest.mark.parametrize(
    ("content", "symbols"),
    [
        ("# One character a line.\n \na\n#\n\n", [" ", "a", "#"]),
        ("a 0\n  1\n# 2\n", ["a", " ", "#"]),
        ("a  \n   \n\u3000\n", ["a", " ", "\u3000"]),
        ("a\nb\n    \n", ["a", "b"]),
        ("one\n \ntwo\n", ["one", "two"]),
        ("{'<s>': 0, '</s>': 0, 'C@@': 1}", ["</s>", "C@@"]),
    ],
)
def test_blanks_comments_and_markers_in_vocabularies(content, symbols):
    assert read_vocabulary(saved(content)) == symbols


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps({"a": 0, "b": 1}), "binary"),
        (b"\n\x0e\n\x05<unk>\x15\0\0\0\0", "binary"),
        ('<?xml version="1.0"?>\n<lexicon/>', "XML"),
        ("#version: 0.2\nT H\n", "BPE merges"),
        ('[\n"a",\n"b"\n]\n', "list in brackets"),
        ("<unk>\t0\n<s>\t0\n\u2581the\t-3.1\n", "pieces and scores"),
        ("a,0\nb,1\n", "commas"),
        ("ONE W AH N\nTWO T UW\n", "holds 'ONE W AH N'"),
        ("the 7\nof 7\n", "counts are no indices"),
        ("{'model': {'a': 0}}", "not from symbol to index"),
        ("a\nb\na\n", "'a' 2 times"),
    ],
)
def test_other_tables_are_not_taken_for_symbols(content, message):
    with pytest.raises(DataError, match=message):
        read_vocabulary(saved(content))


def corpus(content):
    return list(read_corpus(saved(f'<corpus name="c">{content}</corpus>')))


def test_includes_and_audio_are_relative_to_the_file_that_names_them():
    Path("parts").mkdir()
    Path("parts/outer.xml").write_text('<corpus name="sub"><include file="inner.gz"/></corpus>')
    inner = """<corpus name="sub"><recording name="r" audio="r.wav"><speaker name="s"/>
        <segment name="2" start="1" end="3" track="1"><orth>a</orth></segment><segment/>
        </recording></corpus>"""
    Path("parts/inner.gz").write_bytes(gzip.compress(inner.encode()))
    segments = corpus(
        """<speaker-description name="s"><gender>female</gender></speaker-description>
        <subcorpus name="sub"><include file="parts/outer.xml"/></subcorpus>"""
    )
    assert [astuple(segment)[:-1] for segment in segments] == [
        ("c/sub/r/2", "parts/r.wav", 1, 3, 1, "a ", "s", "female"),
        ("c/sub/r/2+", "parts/r.wav", 0, math.inf, 0, "", "s", "female"),
    ]


@pytest.mark.parametrize(
    ("orth", "spoken"),
    [
        ("\n a  <noise>uh</noise> b<name>c</name>", "a uh bc "),
        ("a <alternatives> <orth>b</orth> <orth>c</orth> </alternatives>d", "a b d "),
        ("<alternatives><orth/><orth>c</orth></alternatives> <optional>d</optional>e", "d e "),
    ],
)
def test_transcripts_are_rasrs(orth, spoken):
    (segment,) = corpus(f'<recording name="r"><segment><orth>{orth}</orth></segment></recording>')
    assert segment.orthography == spoken


def test_speakers_hold_within_their_section():
    male = "<gender>male</gender></speaker-description>"
    segments = corpus(
        f"""<speaker-description name="s"/><speaker name="s"/>
        <recording name="a"><speaker-description name="s">{male}<speaker name="s"/><segment/>
        </recording><recording name="b"><segment/><segment><speaker-description>{male}</segment>
        </recording><description><recording name="c"><segment/></recording></description>"""
    )
    assert [(s.speaker, s.gender) for s in segments] == [
        ("s", "male"),
        ("s", "unknown"),
        ("ANONYMOUS", "male"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<recording name="r"/><recording name="r"/>', "'c/r' is defined twice"),
        ('<recording name="r"><segment start="2" end="1"/></recording>', "starts at 2.0"),
        ('<recording name="r"><segment end="1,5"/></recording>', "'c/r/1' has a bad time"),
        ('<include file="file"/>', "nests deeper"),
    ],
)
def test_corpora_that_rasr_refuses(content, message):
    with pytest.raises(DataError, match=message):
        corpus(content)


def test_small_files_cannot_unfold_without_bound():
    with pytest.raises(DataError, match="limit of 20000000 lines"):
        read_state_tying(saved(gzip.compress(b"\n" * 2**20) * 1000))
    for level in range(30):
        Path(str(level)).write_text(f"include {level + 1}\n" * 2)
    Path("30").write_text("num_inputs 4\n")
    with pytest.raises(ConfigError, match="limit of 256 files"):
        read_config("0", {})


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
    "reader",
    [
        read_log_prior,
        read_history,
        read_state_tying,
        read_vocabulary,
        lambda path: list(read_corpus(path)),
    ],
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
