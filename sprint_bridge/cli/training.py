"""The commands that run a config: `train`, and `run` and `returnn-root` for RETURNN's recipes."""

from typing import Annotated

from cyclopts import Parameter

from sprint_bridge import api
from sprint_bridge.api import returnn_root as returnn
from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import Data, Options, command


@command("train am.config", groups.RASR)
def train(config: str, /, *, data: Data | None = None, options: Options = "") -> None:
    """Train an acoustic model from a RETURNN config.

    Without --data, it trains on the config's `train` dataset.
    """
    api.train(config, data=data.dataset() if data else None, options=options)


@command("run am.config ++task forward", groups.RASR)
def run(
    config: str,
    /,
    *overrides: Annotated[str, Parameter(help="pairs ++KEY VALUE", allow_leading_hyphen=True)],
) -> None:
    """Run a config's task, as RETURNN's rnn.py does."""
    from sprint_bridge.api.returnn_tasks import run_task
    from sprint_bridge.nn.config.options import parse_override_arguments

    run_task(config, parse_override_arguments(overrides))


@command("returnn-root", groups.RASR)
def returnn_root() -> None:
    """Print the folder that i6_core's jobs take as `returnn_root`."""
    print(returnn.ROOT)
