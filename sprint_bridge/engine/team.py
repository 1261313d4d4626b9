"""The replicas and workers that train together, on TensorFlow's distribution strategies."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.backends.tensorflow.devices import Placement
from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.engine.membership import Membership
from sprint_bridge.engine.watchdog import Watchdog
from sprint_bridge.errors import TrainingError


class Team:
    """With one device and one worker, every method here does next to nothing."""

    def __init__(
        self, placement: Placement, membership: Membership, timeout_seconds: float
    ) -> None:
        self.placement, self.membership = placement, membership
        self._watchdog: Watchdog | None = None
        if membership.count > 1:
            resolver = _resolver()
            cluster = resolver.cluster_spec().as_dict()
            peers = dict(enumerate([*cluster.get("chief", []), *cluster.get("worker", [])]))
            del peers[membership.index]
            self._watchdog = Watchdog(peers, timeout_seconds)
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
        elif len(placement.devices) > 1:
            self.strategy = tf.distribute.MirroredStrategy(placement.devices)
        else:
            self.strategy = tf.distribute.get_strategy()
        self.replicas = int(self.strategy.num_replicas_in_sync)
        self.local_replicas = self.replicas // membership.count
        self._sum = tf.function(
            self._sum_over_workers, [tf.TensorSpec([None], tf.float64)], autograph=False
        )

    def scope(self) -> Any:
        """Variables that are made inside are mirrored."""
        return self.strategy.scope() if self.replicas > 1 else contextlib.nullcontext()

    def spread(self, shards: Sequence[Any]) -> Any:
        """Hands each local replica its shard."""
        if self.replicas == 1:
            return shards[0]
        return self.strategy.experimental_distribute_values_from_function(
            lambda context: shards[context.replica_id_in_sync_group % self.local_replicas]
        )

    def sum(self, values: Sequence[float] | Array) -> Array:
        """Adds a vector over the workers, all of which must call this in the same order."""
        vector = np.asarray(values, np.float64)
        if self.membership.count == 1:
            return vector
        with self.naming_lost_workers():
            return np.asarray(self._sum(vector))

    def gather(self, payload: bytes) -> list[bytes]:
        """Returns every worker's payload."""
        if self.membership.count == 1:
            return [payload]
        own = np.arange(self.membership.count) == self.membership.index
        payloads = []
        for is_own, size in zip(own, self.sum(own * len(payload)).astype(int), strict=True):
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

    def _sum_over_workers(self, vector: Tensor) -> Tensor:
        shards = [vector] + [tf.zeros_like(vector)] * (self.local_replicas - 1)
        return self.strategy.reduce(
            "SUM", self.strategy.run(tf.identity, [self.spread(shards)]), None
        )


def _resolver() -> Any:
    resolvers = tf.distribute.cluster_resolver
    if os.environ.get("TF_CONFIG"):
        return resolvers.TFConfigClusterResolver()
    # Ports differ by job, so that two jobs can share a node. SLURM has chosen the GPUs already.
    port = 20000 + int(os.environ.get("SLURM_JOB_ID", "0")) % 600 * 16
    ample = {"gpus_per_node": 4096, "gpus_per_task": 1}  # It insists on sharing some out.
    slurm = resolvers.SlurmClusterResolver(port_base=port, auto_set_gpu=False, **ample)
    return resolvers.SimpleClusterResolver(
        slurm.cluster_spec(),
        task_type=slurm.task_type,
        task_id=slurm.task_id,
        num_accelerators={"GPU": len(tf.config.get_visible_devices("GPU"))},
        rpc_layer="grpc",
    )
