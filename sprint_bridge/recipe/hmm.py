"""How a build's HMM differs from that of the templates, as settings of RASR."""

# Contexts end at word boundaries: the network sees beyond them, and the search tree stays small.
HMM = {"*.acoustic-model.hmm.across-word-model": "false"}


def tied_by(cart: str) -> dict[str, str]:
    tying = {"type": "cart", "file": cart}
    return HMM | {f"*.acoustic-model.state-tying.{key}": value for key, value in tying.items()}
