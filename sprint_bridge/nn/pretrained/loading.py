"""Picks the converter for a published model."""

import os
from pathlib import Path

from sprint_bridge.nn.pretrained import wav2vec2, whisper
from sprint_bridge.nn.pretrained.files import PretrainedFiles
from sprint_bridge.nn.pretrained.model import Pretrained, read_encoder
from sprint_bridge.util.errors import ConfigError


def load_encoder(
    name: str | os.PathLike[str], levels: int | None = None, language: str | None = None
) -> Pretrained:
    """Converts the encoder of Whisper, wav2vec 2.0, HuBERT, XLS-R or MMS.

    Args:
        name: a folder, or `OWNER/NAME` or `OWNER/NAME@REVISION` on huggingface.co; or the
            checkpoint that an encoder was saved to.
        levels: keeps only so many transformer layers, from the first on.
        language: picks the adapters of MMS, by a code such as `fra`.
    """
    if os.path.isfile(name):
        if levels is not None or language:
            raise ConfigError(f"{name} is converted already. Leave `levels` and `language` out.")
        return read_encoder(Path(name))
    source = PretrainedFiles(name)
    config = source.options("config.json")
    if config.choice("model_type", ("whisper", *wav2vec2.MODEL_TYPES), "") != "whisper":
        return wav2vec2.convert_encoder(source, config, levels, language)
    if language:
        raise ConfigError(f"{name} has one encoder for all languages. Leave `language` out.")
    return whisper.convert_encoder(source, config, levels)


def load_ctc_model(name: str | os.PathLike[str], language: str | None = None) -> Pretrained:
    """Converts a model of the wav2vec 2.0 family with its CTC head; see `load_encoder`."""
    source = PretrainedFiles(name)
    config = source.options("config.json")
    if config.get("model_type") == "whisper":
        raise ConfigError(
            f"{name} is no CTC model. It can serve as an encoder (`build --encoder`)."
        )
    config.choice("model_type", wav2vec2.MODEL_TYPES, "")
    return wav2vec2.convert_ctc_model(source, config, language)
