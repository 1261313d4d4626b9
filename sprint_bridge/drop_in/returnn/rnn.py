"""`rnn.py CONFIG [++key value ...]` is `sprint-bridge run`."""

import sys

from sprint_bridge.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
