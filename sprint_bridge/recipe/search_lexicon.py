"""A hybrid's lexicon for RASR's newer search, which spells words in the network's classes.

That search knows no right context. As ours end at word boundaries, they can be resolved here.
"""

from pathlib import Path

from sprint_bridge.formats.atomic import write_file
from sprint_bridge.formats.state_tying import read_state_tying
from sprint_bridge.formats.tying_size import STATES_PER_PHONE
from sprint_bridge.language.lexicon import SILENCE, bliss_lexicon, read_lexicon
from sprint_bridge.recipe.data_files import SILENCE_PHONEME


def write_state_lexicon(lexicon: Path, state_tying: Path, classes: int, output: Path) -> None:
    given, tying = read_lexicon(lexicon), read_state_tying(str(state_tying))

    def states(phonemes: tuple[str, ...]) -> tuple[str, ...]:
        padded, allophones = ("#", *phonemes, "#"), []
        for left, centre, right in zip(padded, phonemes, padded[2:], strict=False):
            flags = ("@i" if left == "#" else "") + ("@f" if right == "#" else "")
            allophones.append(f"{centre}{{{left}+{right}}}{flags}")
        return tuple(str(tying[f"{a}.{s}"]) for a in allophones for s in range(STATES_PER_PHONE))

    words = {word: list(dict.fromkeys(map(states, spoken))) for word, spoken in given.words.items()}
    silence = str(tying[f"{SILENCE_PHONEME}{{#+#}}@i@f.0"])
    inventory = [str(index) for index in range(classes)]
    write_file(output, bliss_lexicon(inventory, words, given.tokens, (SILENCE, silence)))
