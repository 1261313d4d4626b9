"""The commands that run a config: `train`, and `run` and `returnn-root` for RETURNN's recipes."""

from typing import Annotated

from cyclopts import Parameter

from sprint_bridge import api
from sprint_bridge.api import returnn_root as returnn
from sprint_bridge.cli.arguments import Data, Options, command


@command("train am.config")
def train(config: str, /, *, data: Data | None = None, options: Options = "") -> None:
    """Train on stored data or RASR children, by default on the config's `train`."""
    api.train(config, data=data.dataset() if data else None, options=options)


@command("run am.config ++task forward")
def run(
    config: str,
    /,
    *overrides: Annotated[str, Parameter(help="pairs ++KEY VALUE", allow_leading_hyphen=True)],
) -> None:
    """Run a config's task, as rnn.py does."""
    from sprint_bridge.api.returnn_tasks import run_task
    from sprint_bridge.nn.config.options import parse_override_arguments

    run_task(config, parse_override_arguments(overrides))


@command("returnn-root")
def returnn_root() -> None:
    """Print the folder that recipes use in RETURNN's place."""
    print(returnn.ROOT)
