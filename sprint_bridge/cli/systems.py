"""The commands `import` and `update`."""

from typing import Annotated

from sprint_bridge import api
from sprint_bridge.cli.arguments import Positive, about, command
from sprint_bridge.cli.printing import print_next_step, print_table

Lm = Annotated[str | None, about("an ARPA language model")]


@command("import facebook/wav2vec2-base-960h --output system")
def import_model(
    name: Annotated[str, about("a CTC model on huggingface.co, its folder, or an ONNX file")],
    /,
    *,
    output: Annotated[str, about("the system's folder")],
    lm: Lm = None,
    lexicon: Annotated[str | None, about("the words that it may say")] = None,
    language: Annotated[str | None, about("for MMS, a code such as fra")] = None,
    labels: Annotated[str | None, about("for ONNX, a file with its outputs, one a line")] = None,
    front_end: Annotated[str | None, about("for ONNX, what makes its features, as JSON")] = None,
    options: Annotated[str, about("for ONNX, such as blank:0,onnx_layout:tbf")] = "",
) -> None:
    """Make a recogniser of a ready model, without training."""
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


@command("update system --words Zurich")
def update(
    system: Annotated[str, about("the --output of `build` or `import`")],
    /,
    *,
    lexicon: Annotated[str | None, about("words to add, with their pronunciations")] = None,
    lm: Lm = None,
    lm_text: Annotated[str | None, about("sentences to estimate the language model from")] = None,
    lm_order: Annotated[Positive | None, about("of that model (default: 3)")] = None,
    words: Annotated[list[str] | None, about("words to add", several=True)] = None,
) -> None:
    """Change what a finished recogniser can say."""
    done = api.update(
        system, lexicon=lexicon, lm=lm, lm_text=lm_text, lm_order=lm_order, words=words or ()
    )
    if done.guessed:
        print("Pronounced by G2P; to correct one, give it in --lexicon:")
        print_table([(word, " ".join(phonemes)) for word, phonemes in done.guessed.items()])
    if done.spells_freely:
        print("The words are stored. The system still spells freely; --lm or --lm-text limits it.")
    else:
        print(
            f"The system has {done.words:,} words, and a language model of order {done.lm_order}."
        )
