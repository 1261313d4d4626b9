"""Training without RASR as the host."""

from collections.abc import Mapping

from sprint_bridge.api.datasets import Data, open_data
from sprint_bridge.nn.config.datasets import ChildSource
from sprint_bridge.nn.config.settings import ConfigSource, Settings
from sprint_bridge.nn.engine.source import DataSource
from sprint_bridge.nn.engine.training import train_on
from sprint_bridge.nn.io.learning_rates import History
from sprint_bridge.nn.scoring.naming import Overrides, as_overrides
from sprint_bridge.rasr.children.datasets import open_dataset
from sprint_bridge.rasr.children.pool import ChildPool
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.extras import require_tensorflow
from sprint_bridge.util.log import log_running_copy


def train(
    config: ConfigSource,
    *,
    data: Data | None = None,
    dev: Data | None = None,
    options: Overrides = None,
) -> History:
    """Trains the epochs that are left, and returns each epoch's learning rate and scores.

    >>> train({"network": ..., "num_inputs": 20, "num_outputs": 58}, data=[(features, labels)])

    Args:
        config: a config file or dictionary.
        data, dev: replace the config's `train` and `dev`.
        options: overrides, as a dictionary or as `key:value,key:value`.
    """
    require_tensorflow("Training")
    settings = Settings(config, as_overrides(options))
    settings.start_logging()
    log_running_copy()
    spec = settings.training_set() if data is None else None
    if data is not None:
        dataset = open_data(data, "train", settings)
    elif spec is not None:
        dataset = open_dataset(spec)
    else:
        raise ConfigError(
            "There is no data to train on. Set `train` in the config, or give --data."
        )
    source = DataSource(
        is_rasr=spec is not None and isinstance(spec.source, ChildSource),
        evaluation_sets={} if dev is None else {"dev": open_data(dev, "dev", settings)},
    )
    order = settings.order_of(data) if isinstance(data, Mapping) else settings.order
    return train_on(dataset, settings, source, order, open_dataset, ChildPool)
