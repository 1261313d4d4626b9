"""`sprint-bridge average` with the arguments that recipes give RETURNN's tool."""

import argparse
import os
import sys

from sprint_bridge.cli.main import main


def translated(argv: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoints", required=True, help="names, separated by commas")
    parser.add_argument("--prefix", default="", help="put before each name")
    parser.add_argument("--output_path", required=True, help="the new checkpoint, without ending")
    given = parser.parse_args(argv)
    names = [given.prefix + name.strip() for name in given.checkpoints.split(",") if name.strip()]
    # RETURNN's files can be averaged without the config, whoever wrote them.
    names = [f"{name}.index" if os.path.exists(f"{name}.index") else name for name in names]
    return ["average", f"--output={given.output_path}.index", "--force", "--", *names]


if __name__ == "__main__":
    sys.exit(main(translated(sys.argv[1:])))
