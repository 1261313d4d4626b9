"""What the ending of `--output` says about the format to write."""

import os
from collections.abc import Collection, Sequence
from pathlib import PurePath

from sprint_bridge.util.errors import ConfigError

# Any other ending, as in `dev.hyp` or `run.2`, is only a part of the name.
_FORMAT_ENDINGS = frozenset(
    (
        ".txt .tsv .csv .json .jsonl .xml .yaml .yml .html .htm .tex "  # text
        ".doc .docx .odt .pages .pdf .rtf .epub .xls .xlsx .ods .numbers .ppt .pptx "  # office
        ".srt .vtt .ass .ssa .sub .sbv .smi .stl .scc .ttml .dfxp .lrc "  # subtitles
        ".textgrid .eaf .trs .cha .exb .flextext .ctm .stm .trn .rttm .mlf "  # annotations
        ".hdf .hdf5 .h5 .npy .npz .mat .ark .pkl .pickle .pt .parquet .sqlite .onnx "  # arrays
        ".gz .bz2 .xz .zst .zip .tar .7z "  # archives
        ".wav .flac .mp3 .m4a .ogg .opus .mp4 .mkv .mov .webm .png .jpg .svg"  # media
    ).split()
)
TABLE_ENDINGS = (".txt", ".tsv")
FILE_SUFFIXES = {"srt": ".srt", "vtt": ".vtt", "textgrid": ".TextGrid", "eaf": ".eaf"}
# Subtitles, TextGrids and ELAN files go into a folder unless the name has their own ending.
_ENDINGS_OF_FORMATS = {
    "text": TABLE_ENDINGS,
    "ctm": (".ctm", ".txt"),
    "json": (".json", ".jsonl", ".txt"),
    "srt": (".srt",),
    "vtt": (".vtt",),
    "textgrid": (".textgrid",),
    "eaf": (".eaf",),
}


def check_ending(output: str | None, endings: Collection[str]) -> None:
    """Refuses a name that promises another format than those of `endings`."""
    if (ending := _ending(output)) in _FORMAT_ENDINGS and ending not in endings:
        raise ConfigError(
            f"--output is {output}, but the format {ending} cannot be written here. "
            f"End the name in {' or '.join(endings)}."
        )


def chosen_format(given: str | None, is_ctm: bool, output: str | None, known: Sequence[str]) -> str:
    """The first of `known` is the default, unless the output's name asks for another."""
    if is_ctm and given not in (None, "ctm"):
        raise ConfigError("--ctm is --format ctm. Give one format.")
    kinds = ["ctm"] if is_ctm else [given] if given else known
    by_ending = {
        ending: kind
        for kind in kinds
        for ending in _ENDINGS_OF_FORMATS[kind]
        if ending != ".txt" or kind == kinds[0]  # It alone chooses no other format.
    }
    check_ending(output, by_ending)
    return by_ending.get(_ending(output), kinds[0])


def _ending(output: str | None) -> str:
    is_file = output and not output.endswith(os.sep) and not os.path.isdir(output)
    return PurePath(output or "").suffix.lower() if is_file else ""
