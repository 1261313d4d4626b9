"""What the outputs of a published CTC model stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from unicodedata import category

from sprint_bridge.nn.config.options import Options
from sprint_bridge.nn.data.markers import without_markers
from sprint_bridge.nn.data.vocabulary import has_pieces
from sprint_bridge.nn.pretrained.files import PretrainedFiles
from sprint_bridge.util.errors import ConfigError, DataError, did_you_mean, some_of
from sprint_bridge.util.typography import plain

_MIN_LETTER_SHARE = 0.8  # Of ARPAbet's phonemes 0.4 are single letters.


@dataclass(frozen=True)
class Vocabulary:
    """The labels in the order of the outputs, and the indices of those that are not spelling."""

    labels: tuple[str, ...]
    blank: int
    word_separator: int | None  # None where the labels are phonemes, or words are not spaced
    markers: frozenset[int]  # such as <unk>; the blank is among them

    @property
    def by_letters(self) -> bool:
        """Whether the labels are letters, perhaps with a few like `ch`, and so no phonemes."""
        others = {*self.markers, self.word_separator}
        sounds = without_markers(x for i, x in enumerate(self.labels) if i not in others)
        letters = sum(all(category(sign)[0] == "M" for sign in plain(x)[1:]) for x in sounds)
        return not has_pieces(self.labels) and letters > _MIN_LETTER_SHARE * len(sounds)

    def with_size(self, outputs: int) -> "Vocabulary":
        """Tokenizers add markers and `|` after the outputs; some models have outputs to spare."""
        missing = set(range(outputs, len(self.labels))) - {*self.markers, self.word_separator}
        if missing or self.blank >= outputs:
            raise DataError(
                f"The model has {outputs} outputs, but its vocab.json has {len(self.labels)} "
                "labels. Are they of one model, and of one language?"
            )
        spare = range(len(self.labels), outputs)
        return replace(
            self,
            word_separator=self.word_separator if self.word_separator in range(outputs) else None,
            labels=(*self.labels[:outputs], *map(_unused, spare)),
            markers=frozenset(index for index in (*self.markers, *spare) if index < outputs),
        )


def read_vocabulary(source: PretrainedFiles, config: Options, language: str | None) -> Vocabulary:
    if not source.has("vocab.json"):
        raise ConfigError(
            f"{source.name} has no vocab.json, so it is no CTC model. It can serve as an encoder."
        )
    table = _of_language(source.options("vocab.json"), language)
    indices = {label: table.integer(label, 0, 0) for label in table.values}
    tokenizer = _optional(source, "tokenizer_config.json")
    added = _added_tokens(source, tokenizer)
    indices = {label: i for label, i in added.items() if i not in indices.values()} | indices
    names = {index: label for label, index in indices.items()}
    if len(names) < len(indices) or not 0 <= max(names, default=-1) < 2 * len(names):
        raise DataError(f"{table.origin} does not number its labels one by one.")

    def index_of(key: str, default: str) -> int | None:
        token = tokenizer.get(key, default)
        return indices.get(str(token.get("content") if isinstance(token, Mapping) else token))

    blank = index_of("pad_token", "<pad>")
    if blank is None:
        blank = config.integer("pad_token_id", 0, 0)
    special = {index_of("unk_token", "<unk>"), index_of("bos_token", "<s>"), blank}
    special.add(index_of("eos_token", "</s>"))
    count = max(names) + 1
    return Vocabulary(
        labels=tuple(names.get(index, _unused(index)) for index in range(count)),
        blank=blank,
        word_separator=index_of("word_delimiter_token", "|"),
        markers=frozenset(i for i in range(count) if i in special or i not in names),
    )


def _unused(index: int) -> str:
    return f"<unused{index}>"


def _optional(source: PretrainedFiles, file: str) -> Options:
    return source.options(file) if source.has(file) else Options({}, file)


def _added_tokens(source: PretrainedFiles, tokenizer: Options) -> dict[str, int]:
    """They have had two places. As in transformers, the newer one counts."""
    if tokenizer.has("added_tokens_decoder"):
        by_index = tokenizer.section("added_tokens_decoder")
        numbers = filter(str.isdecimal, by_index.values)
        return {by_index.section(index).text("content"): int(index) for index in numbers}
    added = _optional(source, "added_tokens.json")
    return {label: added.integer(label, 0, 0) for label in added.values}


def _of_language(table: Options, language: str | None) -> Options:
    """MMS has a table for each language."""
    languages = [key for key, value in table.values.items() if isinstance(value, Mapping)]
    if not languages:
        return table
    if language is None and len(languages) == 1:
        language = languages[0]
    if language is None or language not in languages:
        raise ConfigError(
            f"{table.origin} has the languages {some_of(languages)}. Set `language` (--language) "
            f"to one of them.{did_you_mean(language or '', languages)}"
        )
    return table.section(language)
