"""`update`: reads a system's words and language model, and puts the changed ones in place."""

import os
from collections.abc import Iterable
from pathlib import Path

from sprint_bridge.nn.io.system_files import system_folder
from sprint_bridge.speech.language.arpa import read_arpa
from sprint_bridge.speech.language.estimation import read_lines
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.speech.system.system import saving
from sprint_bridge.speech.system.system_language import Change, Update, changed, words_of
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import ensure_logging


def update(
    system: str | os.PathLike[str],
    *,
    lexicon: str | os.PathLike[str] | None = None,
    lm: str | os.PathLike[str] | None = None,
    lm_text: str | os.PathLike[str] | None = None,
    lm_order: int | None = None,
    words: str | Iterable[str] = (),
    reject: bool | None = None,
) -> Update:
    """Gives a system more words or another language model. It needs no training data.

    >>> update("system", words=["Zürich"])

    Args:
        lexicon: its words are added, and replace the pronunciations of known ones.
        lm: an ARPA model, which replaces the system's.
        lm_text, lm_order: a file of sentences to estimate one from; by default a trigram.
        words: to be recognised from now on. G2P pronounces the OOV words among them. A system
            that spells freely keeps them as hot words.
        reject: whether speech that the language model does not cover gets no words. By default a
            new model does that if it has so few words that it must be a list of commands.
    """
    ensure_logging()
    words = [words] if isinstance(words, str) else list(words)
    if (lm and lm_text) or (lm_order and not lm_text):
        raise ConfigError("Give either --lm, or --lm-text with or without --lm-order.")
    if not (lexicon or lm or lm_text or words or reject is not None):
        raise ConfigError("Give --lexicon, --lm, --lm-text, --words, --reject or --no-reject.")
    with saving(system_folder(system)) as writer:
        old = writer.current()
        may_be_word_list = words_of(old).spells_words
        change = Change(
            lexicon=read_lexicon(Path(lexicon), may_be_word_list) if lexicon else None,
            lm=read_arpa(Path(lm)) if lm else None,
            lm_text=read_lines(Path(lm_text)) if lm_text else (),
            lm_order=lm_order,
            words=words,
            reject=reject,
        )
        new, done = changed(old, change)
        writer.put(new)
        del change, new  # Compiling needs the memory of their language model.
    return done
