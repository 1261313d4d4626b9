"""The replicas and workers that train together, on TensorFlow's distribution strategies."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sprint_bridge.nn.backends.tensorflow.devices import Placement
from sprint_bridge.nn.backends.tensorflow.framework import Tensor, expand_hostlist, tf
from sprint_bridge.nn.config.runtime import DeviceSettings
from sprint_bridge.nn.engine.watchdog import Watchdog
from sprint_bridge.nn.engine.worker_rank import WorkerRank, find_worker_rank, slurm_tasks_by_node
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import TrainingError


class Replicas:
    """The copies of the network on all devices of all workers, and the sums over them.

    With one device and one worker, every method here does next to nothing.
    """

    def __init__(self, placement: Placement, rank: WorkerRank, timeout_seconds: float) -> None:
        self.compute = placement.compute
        self.rank = rank
        self._watchdog: Watchdog | None = None
        if rank.count > 1:
            resolver = cluster_resolver()
            cluster = resolver.cluster_spec().as_dict()
            peers = dict(enumerate([*cluster.get("chief", []), *cluster.get("worker", [])]))
            del peers[rank.index]
            self._watchdog = Watchdog(peers, timeout_seconds)
            self._strategy = tf.distribute.MultiWorkerMirroredStrategy(
                resolver, _communication(placement)
            )
        elif len(placement.devices) > 1:
            self._strategy = _mirrored_strategy(*placement.devices)
        else:
            self._strategy = tf.distribute.get_strategy()
        self.count = int(self._strategy.num_replicas_in_sync)
        self.local_count = self.count // rank.count
        self._devices = (
            self._strategy.extended.worker_devices if self.count > 1 else placement.devices
        )
        # Left to itself, TensorFlow would take the first GPU that it sees.
        self.device = placement.devices[0] if self.count == 1 else None
        self._sum = tf.function(
            self._sum_over_workers, [tf.TensorSpec([None], tf.float64)], autograph=False
        )

    def scope(self) -> Any:
        """Variables that are made inside are on each replica's device."""
        return self._strategy.scope() if self.count > 1 else tf.device(self.device)

    def to_devices(self, shards: Sequence[Mapping[str, Array]]) -> list[dict[str, Tensor]]:
        """Copies each shard to the device of its replica."""
        tensors = []
        for device, shard in zip(self._devices, shards, strict=True):
            with tf.device(device):
                tensors.append({key: tf.constant(array) for key, array in shard.items()})
        return tensors

    def run(self, function: Callable[[Any], Any], shards: Sequence[Any]) -> list[Any]:
        """Calls `function` on each of this worker's replicas, with its shard."""
        return self.copies(self._strategy.run(function, [self._spread(shards)]))

    def copies(self, mirrored: Any) -> list[Any]:
        """Returns a variable or result as it is on each of this worker's replicas."""
        return list(self._strategy.experimental_local_results(mirrored))

    def sum(self, values: Sequence[float] | Array) -> Array:
        """Adds a vector over the workers, all of which must call this in the same order."""
        vector = np.asarray(values, np.float64)
        if self.rank.count == 1:
            return vector
        with self.naming_lost_workers():
            return np.asarray(self._sum(vector))

    def gather(self, payload: bytes) -> list[bytes]:
        """Returns every worker's payload."""
        if self.rank.count == 1:
            return [payload]
        own = np.arange(self.rank.count) == self.rank.index
        payloads = []
        for is_own, size in zip(
            own, self.sum(np.where(own, len(payload), 0)).astype(int), strict=True
        ):
            # Four bytes fit a float64 exactly, and the others add zeros.
            words = np.frombuffer(
                (payload if is_own else b"").ljust(size + -size % 4, b"\0"), "<u4"
            )
            payloads.append(self.sum(words).astype("<u4").tobytes()[:size])
        return payloads

    @contextlib.contextmanager
    def naming_lost_workers(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            if self._watchdog is None or "ollective" not in error.message:
                raise
            raise TrainingError(
                f"{self._watchdog.describe_missing()} has ended or failed; see its log. "
                "Start all workers again to resume."
            ) from error

    def close(self) -> None:
        if self._watchdog is not None:
            self._watchdog.stop()

    def _spread(self, shards: Sequence[Any]) -> Any:
        if self.count == 1:
            return shards[0]
        return self._strategy.experimental_distribute_values_from_function(
            lambda context: shards[context.replica_id_in_sync_group % self.local_count]
        )

    def _sum_over_workers(self, vector: Tensor) -> Tensor:
        shards = [vector] + [tf.zeros_like(vector)] * (self.local_count - 1)
        return self._strategy.reduce(
            "SUM", self._strategy.run(tf.identity, [self._spread(shards)]), None
        )


@functools.cache
def _mirrored_strategy(*devices: str) -> Any:
    """A second one would number its sums anew, so that they clash with the first one's."""
    return tf.distribute.MirroredStrategy(devices)


def _communication(placement: Placement) -> Any:
    """Unless it is asked for NCCL, TensorFlow sends gradients by gRPC, even within a machine."""
    ways = tf.distribute.experimental.CommunicationImplementation
    return tf.distribute.experimental.CommunicationOptions(
        implementation=ways.NCCL if placement.kind == "GPU" else ways.AUTO
    )


def cluster_resolver() -> Any:
    resolvers = tf.distribute.cluster_resolver
    if os.environ.get("TF_CONFIG"):
        return resolvers.TFConfigClusterResolver()
    # Ports differ by job, so that two jobs can share a node.
    port = 20000 + int(os.environ.get("SLURM_JOB_ID", "0")) % 600 * 16
    # TensorFlow's own resolver for SLURM sorts the nodes as text: gpu10 before gpu9.
    nodes = zip(
        expand_hostlist(os.environ["SLURM_STEP_NODELIST"]), slurm_tasks_by_node(), strict=True
    )
    addresses = [f"{node}:{port + local}" for node, tasks in nodes for local in range(tasks)]
    return resolvers.SimpleClusterResolver(
        tf.train.ClusterSpec({"worker": addresses}),
        task_type="worker",
        task_id=find_worker_rank(DeviceSettings(distributed=True)).index,
        num_accelerators={"GPU": len(tf.config.get_visible_devices("GPU"))},
        rpc_layer="grpc",
    )
