"""The commands `import`, `update` and `ship`."""

from typing import Annotated

from cyclopts import Parameter

from sprint_bridge import api
from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import Positive, SystemName, about, command
from sprint_bridge.cli.printing import print_next_step, print_table

Lm = Annotated[str | None, about("an ARPA language model", groups.LANGUAGE)]


@command("import facebook/wav2vec2-base-960h --output system", groups.SPEECH)
def import_model(
    name: Annotated[str, about("a CTC model on huggingface.co, its folder, or an ONNX file")],
    /,
    *,
    output: Annotated[str, about("the system's folder")],
    lm: Lm = None,
    lexicon: Annotated[
        str | None, about("a word list or dictionary that limits the vocabulary", groups.LANGUAGE)
    ] = None,
    language: Annotated[str | None, about("for MMS, a language code such as fra")] = None,
    labels: Annotated[
        str | None, about("a file with the output labels, one per line", groups.ONNX)
    ] = None,
    front_end: Annotated[str | None, about("the feature extraction, as JSON", groups.ONNX)] = None,
    options: Annotated[str, about("such as blank:0,onnx_layout:tbf", groups.ONNX)] = "",
) -> None:
    """Make a system from a pretrained CTC model, without training."""
    api.import_model(
        name,
        output,
        lm=lm,
        lexicon=lexicon,
        language=language,
        labels=labels,
        front_end=front_end,
        options=options,
    )
    print_next_step(output)


@command("update system --words Zurich", groups.SPEECH)
def update(
    system: SystemName,
    /,
    *,
    lexicon: Annotated[
        str | None, about("words to add, with their pronunciations", groups.LANGUAGE)
    ] = None,
    lm: Lm = None,
    lm_text: Annotated[
        str | None, about("sentences to estimate a new language model from", groups.LANGUAGE)
    ] = None,
    lm_order: Annotated[
        Positive | None, about("the n-gram order to estimate (default: 3)", groups.LANGUAGE)
    ] = None,
    words: Annotated[
        list[str] | None,
        about("words to add; G2P pronounces the OOV ones", groups.LANGUAGE, several=True),
    ] = None,
    reject: Annotated[
        bool | None,
        about(
            "give no words for speech that the language model does not cover "
            "(default: if a new one has at most 500 words)",
            groups.LANGUAGE,
        ),
        Parameter(negative="--no-reject"),
    ] = None,
) -> None:
    """Add words to a system, or replace its language model."""
    done = api.update(
        system,
        lexicon=lexicon,
        lm=lm,
        lm_text=lm_text,
        lm_order=lm_order,
        words=words or (),
        reject=reject,
    )
    if done.guessed:
        print("Pronounced by G2P; to correct one, give it in --lexicon:")
        print_table([(word, " ".join(phonemes)) for word, phonemes in done.guessed.items()])
    if done.spells_freely:
        print(
            "The words are stored, and those of --words are now likelier. The system still spells "
            "freely, so it can output any word; --lm or --lm-text limits its vocabulary."
        )
    else:
        print(
            f"The system has {done.words:,} words, and a language model of order {done.lm_order}."
            + " It rejects other speech." * done.rejects
        )


@command("ship system --output shipped", groups.SPEECH)
def ship(system: SystemName, /, *, output: Annotated[str, about("a new folder")]) -> None:
    """Save a small copy of a system, with its pretrained encoder in int8."""
    print(f"The copy has {api.ship(system, output) / 1e6:,.1f} MB.")
    print_next_step(output)
