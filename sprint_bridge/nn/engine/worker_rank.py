"""Which worker of how many this process is, from TF_CONFIG or SLURM. Needs no TensorFlow."""

import json
import os
import re
from dataclasses import dataclass
from typing import Any

from sprint_bridge.nn.config.runtime import DeviceSettings
from sprint_bridge.util.errors import ConfigError


@dataclass(frozen=True)
class WorkerRank:
    """This process's place among the workers. The first is the chief, which writes."""

    index: int = 0
    count: int = 1
    local: int | None = None  # its place among the workers of its machine

    @property
    def is_chief(self) -> bool:
        return self.index == 0


def find_worker_rank(settings: DeviceSettings) -> WorkerRank:
    try:
        if os.environ.get("TF_CONFIG") and settings.distributed is not False:
            return _rank_in_tf_config(json.loads(os.environ["TF_CONFIG"]))
        if settings.distributed and int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
            # SLURM's own rank follows the nodes' order only if tasks are dealt out in blocks.
            tasks = slurm_tasks_by_node()
            local = int(os.environ["SLURM_LOCALID"])
            return WorkerRank(
                sum(tasks[: int(os.environ["SLURM_NODEID"])]) + local, sum(tasks), local
            )
        if settings.distributed and "SLURM_STEP_NUM_TASKS" not in os.environ:
            raise ConfigError(
                "`distributed` is set, but there are no workers to join. Start them by `srun`, "
                "give each a TF_CONFIG, or leave `distributed` out to train alone."
            )
        return WorkerRank()
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ConfigError(
            f"TF_CONFIG or SLURM's variables do not describe a cluster with this task in it "
            f"({error!r}). See docs/distributed.md, or set `distributed = False`."
        ) from error


def slurm_tasks_by_node() -> list[int]:
    """SLURM writes [2, 2, 1] as `2(x2),1`."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_STEP_TASKS_PER_NODE"])
    return [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]


def _rank_in_tf_config(described: dict[str, Any]) -> WorkerRank:
    if not described:
        return WorkerRank()
    cluster = described["cluster"]
    if others := cluster.keys() - {"chief", "worker"}:
        raise ValueError(f"the role {min(others)!r} is not used here")
    tasks = [(role, i) for role in ("chief", "worker") for i in range(len(cluster.get(role, [])))]
    index = tasks.index((described["task"]["type"], int(described["task"]["index"])))
    hosts = [cluster[role][i].rpartition(":")[0] for role, i in tasks]
    return WorkerRank(index, len(tasks), hosts[:index].count(hosts[index]))
