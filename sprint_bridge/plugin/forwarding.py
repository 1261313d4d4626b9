"""Posteriors for RASR's trainer interface, which `nn-trainer-feature-scorer` uses."""

from sprint_bridge.arrays import Array
from sprint_bridge.config.settings import Settings
from sprint_bridge.data.frame_order import FrameOrderCheck
from sprint_bridge.data.segment import Segment
from sprint_bridge.errors import ConfigError
from sprint_bridge.log import log
from sprint_bridge.plugin.run import Supplier
from sprint_bridge.scoring.loading import find_model
from sprint_bridge.scoring.scorer import Scorer


class Forwarding:
    def __init__(self, settings: Settings, host: Supplier, allow_downsampling: bool) -> None:
        self._scorer = Scorer(find_model(settings, host.input_dim, host.output_dim), host.gpu)
        self._scorer.check_dimensions(host.input_dim, host.output_dim, "`trainer-output-dimension`")
        self._allow_downsampling = allow_downsampling
        is_checked = self._scorer.uses_context and settings.checks_frame_order
        self._frame_order = FrameOrderCheck() if is_checked else None
        has_own = settings.scorer.prior_file or settings.scorer.prior_scale
        (log.warning if has_own else log.info)(
            "RASR gets posteriors and applies the prior itself, by its `priori-scale` and "
            "`prior-file`; `prior_scale` and `prior_file` have no effect on this path."
        )

    def outputs(self, segment: Segment) -> Array:
        """Returns [T', C]."""
        outputs = self._scorer.outputs(segment)
        # Only nn-trainer shuffles, and only it names its segments.
        if self._frame_order is not None and segment.name is not None:
            self._frame_order.observe(segment)
        if len(outputs) != segment.frames and not self._allow_downsampling:
            raise ConfigError(
                f"{segment.title} has {segment.frames} frames, for which the network gives "
                f"{len(outputs)} outputs. Set `trainer-allow-downsampling = true` in RASR's config."
            )
        return outputs
