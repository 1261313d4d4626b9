"""Which worker of how many this process is, from TF_CONFIG or SLURM. Needs no TensorFlow."""

import json
import os
from dataclasses import dataclass

from sprint_bridge.config.runtime import DeviceSettings
from sprint_bridge.errors import ConfigError


@dataclass(frozen=True)
class WorkerRank:
    """This process's place among the workers. The first is the chief, which writes."""

    index: int = 0
    count: int = 1

    @property
    def is_chief(self) -> bool:
        return self.index == 0


def find_worker_rank(settings: DeviceSettings) -> WorkerRank:
    if not settings.distributed:
        return WorkerRank()
    try:
        if described := json.loads(os.environ.get("TF_CONFIG") or "{}"):
            cluster, task = described["cluster"], described["task"]
            if others := cluster.keys() - {"chief", "worker"}:
                raise ValueError(f"the role {min(others)!r} is not used here")
            roles = [(r, i) for r in ("chief", "worker") for i in range(len(cluster.get(r, [])))]
            return WorkerRank(roles.index((task["type"], int(task["index"]))), len(roles))
        count = int(os.environ.get("SLURM_STEP_NUM_TASKS", "1"))
        return WorkerRank(int(os.environ["SLURM_PROCID"]), count) if count > 1 else WorkerRank()
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ConfigError(
            f"TF_CONFIG or SLURM's variables do not describe a cluster with this task in it "
            f"({error!r}). See docs/distributed.md, or set `distributed = False`."
        ) from error
