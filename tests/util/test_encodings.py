"""Text that is not UTF-8."""

from pathlib import Path

import pytest

from sprint_bridge.util.errors import DataError
from sprint_bridge.util.text import read_text, read_xml

OTHER_SCRIPTS = [
    ("cp1251", "\u0434\u0430"),
    ("koi8-r", "спасибо"),
    ("cp866", "привет, мир"),
    ("cp1253", "καλημέρα"),
    ("cp1255", "שלום"),
    ("cp1256", "مرحبا"),
    ("cp874", "สวัสดี"),
    ("gbk", "你好 世界"),
    ("big5", "今天天氣很好 謝謝"),
    ("shift_jis", "こんにちは 世界"),
    ("shift_jis", "テスト"),
    ("euc-kr", "안녕하세요"),
]


@pytest.mark.parametrize(("encoding", "words"), OTHER_SCRIPTS)
def test_the_code_page_of_another_script_is_refused(encoding, words):
    Path("text").write_bytes(f"<orth>speaker-one {words} and more ASCII</orth>".encode(encoding))
    for read in (read_text, read_xml):
        with pytest.raises(DataError, match=r"transcript text are not UTF-8.*iconv"):
            read("text", "transcript")


@pytest.mark.parametrize(
    "text",
    ["à", "été", "«\u00a0à\u00a0» “è”……", "þú ert á sjó", "Größe 5 °C 3 €", "¿É?", "pää", "„groß“"],
)
def test_windows_latin_is_read(text):
    Path("text").write_bytes(text.encode("cp1252"))
    assert read_text("text", "transcript") == text


def test_half_a_character_changes_no_other_word():
    Path("text").write_bytes("спасибо 你好 世界".encode()[:-1])
    assert read_text("text", "transcript").split()[:2] == ["спасибо", "你好"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_says_the_encoding(encoding):
    Path("text").write_bytes("\ufeffмир\r\n".encode(encoding))  # noqa: RUF001
    assert read_text("text", "transcript") == "мир\n"


def test_utf_16_without_a_mark_is_refused():
    Path("text").write_bytes("мир да".encode("utf-16-le"))
    with pytest.raises(DataError, match="UTF-16 without a byte-order mark"):
        read_text("text", "transcript")


def test_a_code_page_that_looks_like_windows_latin_is_named_once_a_folder(capsys):
    for name in "ab":
        Path(name).write_bytes("dobrý večer".encode("cp1250"))
        read_text(Path(name).absolute(), "transcript")
    [warning] = capsys.readouterr().err.splitlines()
    assert "a is not UTF-8, and is read as Windows' Latin. If `dobrý` is wrong" in warning
