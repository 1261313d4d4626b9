"""What `rasr-config librasr` must know of a model, and of that search's limits."""

from pathlib import Path

from sprint_bridge.nn.io.cart import Node, read_cart
from sprint_bridge.nn.io.rasr_config import BEAM_KEYS, SCALE_KEYS
from sprint_bridge.nn.io.state_tying import read_state_tying, type_and_classes
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.rasr.configs.templates import Template
from sprint_bridge.util.errors import ConfigError

_WORD_COST = 10  # -log p of a rare word


def librasr_template(model: AcousticModel) -> Template:
    return Template("librasr" if model.blank is None else "librasr-ctc")


def widened_threshold(template: Template) -> float:
    """With no LM look-ahead, a word pays all at its end. If that is pruned, no word follows."""
    config = template.config
    lm_scale = config.number(SCALE_KEYS["lm"], 1)
    return config.number(BEAM_KEYS["threshold"], 0) + _WORD_COST * lm_scale


def refuse_triphones(tying: Path) -> None:
    """The search's tree gives no phone a right neighbour, and would take wrong classes for them."""
    if type_and_classes(tying)[0] == "cart":
        looks_ahead = _asks_for_future(read_cart(tying))
    else:
        classes: dict[tuple[str, str], set[int]] = {}
        for symbol, label in read_state_tying(str(tying)).items():
            before, _, rest = symbol.partition("+")
            classes.setdefault((before, rest.partition("}")[2]), set()).add(label)
        looks_ahead = any(len(labels) > 1 for labels in classes.values())
    if looks_ahead:
        raise ConfigError(
            f"The state tying {tying} depends on a phone's right neighbour, but librasr's search "
            "has only monophones and diphones. Use the mode recognize."
        )


def _asks_for_future(node: Node) -> bool:
    asks = node.question is not None and node.question.key.startswith("future")
    return asks or any(map(_asks_for_future, node.children))
