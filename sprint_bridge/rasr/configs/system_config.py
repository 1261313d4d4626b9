"""What `rasr-config recognize` takes from a system, so that RASR decodes audio as we do."""

import hashlib
from pathlib import Path

from sprint_bridge.nn.io.bliss import read_corpus
from sprint_bridge.nn.io.cart import Node, Question, cart_xml
from sprint_bridge.nn.io.rasr_config import BEAM_KEYS, SCALE_KEYS
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.rasr.configs.templates import Template
from sprint_bridge.speech.audio.files import open_audio
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.limits import MAX_ARPA_BYTES
from sprint_bridge.util.text import read_blocks

# RASR's reader for each format and codec. It takes any other file for raw samples.
_READERS = {("wav", "pcm_s16le"): "wav", ("flac", "flac"): "flac"}


def system_template(model: AcousticModel, paths: dict[str, Path], output: Path) -> Template:
    """`paths` has the corpus, and may have `audio_dir` and another `lm`."""
    folder = model.source.system
    if folder is None or model.front_end is None or "corpus" not in paths:
        raise ConfigError("A system decodes audio, whose form must be known. Give --corpus.")
    system = System.read(folder.path)
    frame_samples = model.front_end.frame_samples * system.topology.frame_step(model)
    template = _with_language("recognize-system", system, paths, output)
    template.values |= {
        "INPUT_DIM": frame_samples,
        "FRAME_SECONDS": frame_samples / model.front_end.sample_rate,
        "CLASSES": model.classes,
    }
    audio_dir = str(paths.get("audio_dir", ""))
    rate = model.front_end.sample_rate
    reader = audio_reader(paths["corpus"], audio_dir, rate, "use `transcribe`")
    config = template.config
    config.set("*.AUDIO_TYPE", reader)
    if audio_dir:
        config.set("*.corpus.audio-dir", audio_dir)
    config.set(f"*.{SCALE_KEYS['word_penalty']}", system.scales.word_penalty)
    threshold = system.beam.threshold_at(system.scales.word_penalty)
    # RASR multiplies it by the LM scale.
    config.set("*.beam-pruning", round(threshold / (system.scales.lm or 1), 1))
    if system.topology.has_blank:
        config.set("*.tree-builder-type", "ctc")
        config.set("*.allow-label-loop", "false")  # The transition model has the loops.
        config.set("*.allow-blank-loop", "false")
        _free_blank(template, system.language_model.search_lexicon.read(), output)
    return template


def _free_blank(template: Template, lexicon: Lexicon, output: Path) -> None:
    """Keeps the word penalty off the blank, by a tree whose class 0 has silence's transitions.

    RASR's `nonword-phones` will not do, as it cannot select the last phoneme of an inventory.
    """
    is_blank = Question("central", frozenset([lexicon.special_phonemes["blank"]]))
    tree = Node(question=is_blank, children=[Node(0), Node(1)])
    template.config.set("*.acoustic-model.tdp.tying-type", "cart")
    template.config.set("*.acoustic-model.tdp.state-tying.type", "cart")
    template.set_to_variable("*.acoustic-model.tdp.state-tying.file", "BLANK_TREE")
    content = cart_xml(tree, lexicon.inventory, states=1)
    template.add_file("BLANK_TREE", output.with_suffix(".blank.xml"), content)


def librasr_system_template(model: AcousticModel, paths: dict[str, Path], output: Path) -> Template:
    """`paths` may have another `lm`. That search has no word penalty, and needs a small beam."""
    assert model.source.system
    system = System.read(model.source.system.path)
    template = _with_language("librasr-system", system, paths, output)
    template.values["CLASSES"] = model.classes
    template.config.set(f"*.{BEAM_KEYS['threshold']}", system.beam.threshold)
    if system.topology.has_blank:
        template.config.set("*.search-algorithm.tree-builder-type", "ctc")
    return template


def _with_language(name: str, system: System, paths: dict[str, Path], output: Path) -> Template:
    language = system.language_model
    lexicon, lm = language.search_lexicon.path, paths.get("lm", language.ngrams.path)
    assert lexicon
    assert lm
    template = Template(name)
    image = output.with_name(f"lm.{_digest(lm, lexicon)}.image")
    template.values |= {"LEXICON": lexicon, "LM": lm, "LM_IMAGE": image}
    template.config.set(f"*.{SCALE_KEYS['lm']}", system.scales.lm)
    return template


def audio_reader(corpus: Path, audio_dir: str, rate: int, other_remedy: str) -> str:
    """Returns the one of RASR's readers that gives the right samples for the whole corpus."""
    problems = Problems()
    readers: dict[str, str] = {}
    for name in dict.fromkeys(segment.audio for segment in read_corpus(corpus, audio_dir)):
        with problems.caught("Unreadable audio"):
            if reader := _reader_of(Path(name), rate):
                readers.setdefault(reader, name)
            else:
                remedy = f"Convert it to 16-bit WAV at {rate} Hz, or {other_remedy}."
                problems.add("Audio that RASR would misread", name, remedy)
    if len(readers) > 1:
        remedy = "RASR reads one kind in a run. Convert the other, or split the corpus."
        problems.add("Both WAV and FLAC", " and ".join(readers.values()), remedy)
    problems.raise_any()
    return next(iter(readers), "wav")


def _reader_of(path: Path, rate: int) -> str | None:
    header = open_audio(path).header
    is_plain = header.is_as_stated and (header.rate, header.bits) == (rate, 16)
    return _READERS.get((header.format, header.codec)) if is_plain else None


def _digest(*files: Path) -> str:
    """RASR takes any image that exists, however old."""
    digest = hashlib.sha256()
    for path in files:
        for block in read_blocks(path, "file", MAX_ARPA_BYTES):
            digest.update(block)
    return digest.hexdigest()[:12]
