"""`python -m sprint_bridge` is the `sprint-bridge` command."""

import sys

from sprint_bridge.cli.main import main

sys.exit(main())
