"""Posteriors for RASR's trainer interface, which `nn-trainer-feature-scorer` uses."""

from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.frame_order import FrameOrderCheck
from sprint_bridge.nn.data.frame_rate import at_input_rate
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.engine.source import DataSource
from sprint_bridge.nn.graph.shape import Content
from sprint_bridge.nn.scoring.loading import find_model
from sprint_bridge.nn.scoring.scorer import Scorer
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import log


class Forwarding:
    """Scores the segments of a RASR run under `action:forward`."""

    def __init__(self, settings: Settings, host: DataSource, allow_downsampling: bool) -> None:
        self._scorer = Scorer(find_model(settings, host.input_dim, host.output_dim), host.gpu)
        self._scorer.check_dimensions(host.input_dim, host.output_dim, "`trainer-output-dimension`")
        self._allow_downsampling = allow_downsampling
        is_checked = self._scorer.uses_context and settings.checks_frame_order
        self._frame_order = FrameOrderCheck() if is_checked else None
        prior = settings.scorer
        has_own = prior.prior_scale or (prior.prior_file and prior.prior_scale is None)
        # A config file may also serve the feature scorer, but `pymod-config` is for this run.
        if has_own and settings.overrides_prior:
            raise ConfigError(
                "`prior_scale` and `prior_file` in `pymod-config` are for the feature scorer. "
                "On this path RASR applies the prior: set its `priori-scale` and `prior-file`."
            )
        (log.warning if has_own else log.info)(
            "RASR gets posteriors and applies the prior itself, by its `priori-scale` and "
            "`prior-file`; `prior_scale` and `prior_file` have no effect on this path."
        )
        if self._scorer.content is Content.LOG_PROBABILITIES:
            log.warning(
                "Layer `%s` gives log posteriors, as `log_softmax` does. RASR gets the posteriors "
                "themselves, so its `apply-log` must stay true.",
                self._scorer.graph.output,
            )
        self._has_warned = False

    def outputs(self, segment: Segment, as_log: bool = False) -> Array:
        """Returns [T', C]: posteriors or their logarithm, or another layer's plain outputs."""
        if as_log:
            outputs = self._scorer.log_posteriors(segment)
        elif self._scorer.gives_posteriors:
            outputs = self._scorer.posteriors(segment)
        else:
            outputs = self._scorer.outputs(segment)
            self._warn_if_negative(outputs)
        # Only nn-trainer shuffles, and only it names its segments.
        if self._frame_order is not None and segment.name is not None:
            self._frame_order.observe(segment)
        if segment.name is None:
            # Searches and lattices ask for every frame, even with `trainer-allow-downsampling`.
            outputs = at_input_rate(outputs, segment.frames)
        if len(outputs) != segment.frames and not self._allow_downsampling:
            raise ConfigError(
                f"{segment.title} has {segment.frames} frames, for which the network gives "
                f"{len(outputs)} outputs. Set `trainer-allow-downsampling = true` in RASR's config."
            )
        return outputs

    def _warn_if_negative(self, outputs: Array) -> None:
        """Only RASR knows whether it dumps them, which is fine, or takes their logarithm."""
        if not self._has_warned and (outputs < 0).any():
            self._has_warned = True
            log.warning(
                "Layer `%s` gives negative values, which are no probabilities. To decode with "
                "them, RASR needs `apply-log = false`; else end the network in a softmax.",
                self._scorer.graph.output,
            )
