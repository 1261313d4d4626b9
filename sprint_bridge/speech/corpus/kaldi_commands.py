"""Finds the file and the track that a command in wav.scp would decode. Nothing is run."""

import itertools
import os
import re
import shlex

# Each pattern must match all arguments, joined by tabs, so that no effect is dropped unseen.
_FILE = r"(?P<file>-|[^-\t][^\t]*)\t"
_FLAC = r"(?:-[cdsf]+\t|--(?:decode|stdout|silent|totally-silent)\t|-o\t-\t)*"
_SPH2PIPE = r"(?:-f\t?(?:wav|rif)\t|-[pua]\t)*"
_SOX_QUIET = r"-[qRDG]\t|-V\d?\t|--(?:no-dither|ignore-length|magic)\t"
_SOX_INPUT = rf"(?:{_SOX_QUIET}|(?:-t|--type)[\t=]?\.?(?:wav|flac|sph|mp3|ogg|aiff|au)\t)*"
_SOX_OUTPUT = (
    rf"(?:{_SOX_QUIET}|(?:-[trbe]|--(?:type|rate|bits|encoding))[\t=]?[\w.-]+\t|-[s2L]\t"
    r"|(?:-c|--channels)[\t=]?1\t)*"
)
_SOX_FORMAT = r"(?:rate\t(?:-[a-zA-Z]\t)*[\d.]+k?\t|channels\t1\t|remix\t-\t|dither\t)*"
_ARGUMENTS = {
    "flac": rf"{_FLAC}{_FILE}{_FLAC}",
    "sph2pipe": rf"{_SPH2PIPE}(?:-c\t?(?P<channel>[12])\t)?{_SPH2PIPE}{_FILE}",
    "sox": (
        rf"{_SOX_INPUT}{_FILE}{_SOX_OUTPUT}-\t"
        rf"(?:rate\t[\d.]+k?\t)?(?:remix\t(?P<channel>[1-9]\d?)\t)?{_SOX_FORMAT}"
    ),
}


def audio_of_command(command: str) -> tuple[str, int | None] | None:
    """Returns None unless the pipeline only decodes, picks a channel or changes the format."""
    words = shlex.shlex(command, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    words.commenters = ""
    try:
        groups = itertools.groupby(words, lambda word: word == "|")
        stages = [list(stage) for is_pipe, stage in groups if not is_pipe]
    except ValueError:  # A quote is left open.
        return None
    file = None
    track = None
    for program, *arguments in stages:
        pattern = _ARGUMENTS.get(os.path.basename(program))
        found = pattern and re.fullmatch(pattern, "".join(f"{word}\t" for word in arguments))
        # The first stage reads a file, and each other one the pipe.
        if not found or (found["file"] == "-") == (file is None):
            return None
        if channel := found.groupdict().get("channel"):
            if file is not None and track is not None:
                return None
            track = int(channel) - 1
        file = file or found["file"]
    return (file, track) if file else None
