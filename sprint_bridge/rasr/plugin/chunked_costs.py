"""A segment's costs for a search that asks for them while the features still arrive."""

from dataclasses import dataclass

import numpy as np

from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.scoring.fed_frames import FedFrames
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.nn.scoring.scorer import scaled_log_prior
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError, SegmentError


@dataclass(frozen=True)
class Chunking:
    """How many input frames get their scores at once, and how many the network sees beside them."""

    # With less, a system on Whisper's encoder can lose more than a point of WER.
    chunk_frames: int = 200
    left_context_frames: int = 1000
    right_context_frames: int = 400

    def __post_init__(self) -> None:
        if self.chunk_frames < 1 or min(self.left_context_frames, self.right_context_frames) < 0:
            raise ConfigError(f"A chunk needs a frame, and no context is negative, but got {self}.")


class ChunkedCosts:
    """Scores only when it is asked, so a segment that has ended by then is scored as a whole.

    A step of the search is an input frame for a hybrid, and one of the network's outputs for CTC.
    """

    def __init__(self, model: AcousticModel, chunking: Chunking) -> None:
        self._scorer = model.scorer
        self._is_ctc = model.blank is not None
        self.frames_per_step = model.frame_step if self._is_ctc else 1
        # Every window must start where the whole segment has an output.
        self._chunk, self._left, self._right = (
            -(-frames // model.frame_step) * model.frame_step for frames in vars(chunking).values()
        )
        self._takes_samples = model.settings.scorer.takes_samples
        self._frame_samples = model.front_end.frame_samples if model.front_end else 1
        self._fed = FedFrames(model.source, self._frame_samples)
        has_scale = model.source.system or model.settings.scorer.prior_scale is not None
        self._prior = np.zeros(model.classes, np.float32)
        if has_scale or model.settings.scorer.prior_file or not self._is_ctc:
            self._prior = scaled_log_prior(model.source, model.classes)
        self.reset()

    def reset(self) -> None:
        self._pieces: list[Array] = []
        self._loose_samples = np.zeros(0, np.float32)  # less than a frame
        self._first_frame = 0  # of `_pieces`
        self._frames = 0
        self._scored_frames = 0
        self._has_ended = False
        self._first_step = 0  # of `_costs`
        self._costs: Array = np.zeros((0, 0), np.float32)

    def add(self, inputs: Array) -> None:
        """Takes features [T, D], or samples [N, 1] or in frames of 10 ms."""
        frames = self._framed(inputs) if self._takes_samples else np.array(inputs, np.float32)
        if not self._takes_samples:
            self._scorer.check_input_dim(frames.shape[1], "librasr")
        self._pieces.append(frames)
        self._frames += len(frames)

    def end(self) -> None:
        self._has_ended = True

    def at(self, step: int) -> Array | None:
        """Returns costs [C], or None if the input does not reach that far. Steps never go back."""
        if step < self._first_step:
            raise ConfigError("The label scorer needs a time-synchronous `search-algorithm.type`.")
        while step >= self._first_step + len(self._costs):
            if not self._score_next():
                return None
        return np.asarray(self._costs[step - self._first_step])

    def _framed(self, samples: Array) -> Array:
        if samples.shape[1] not in (1, self._frame_samples):
            raise SegmentError(
                f"librasr got the shape {samples.shape}, but the model takes one track of samples "
                f"at {100 * self._frame_samples} Hz, as `rasr_input` is samples."
            )
        joined = np.concatenate([self._loose_samples, samples.ravel()])
        whole, self._loose_samples = np.split(
            joined, [len(joined) - len(joined) % self._frame_samples]
        )
        return whole.reshape(-1, self._frame_samples)

    def _score_next(self) -> bool:
        start = self._scored_frames
        end = self._frames if self._has_ended else start + self._chunk
        if start == end or not (self._has_ended or end + self._right <= self._frames):
            return False
        kept = np.concatenate(self._pieces) if len(self._pieces) > 1 else self._pieces[0]
        costs = self._window_costs(kept[: end + self._right - self._first_frame])
        first, last = ((at - self._first_frame) // self.frames_per_step for at in (start, end))
        self._first_step += len(self._costs)
        self._costs = costs[first : None if self._has_ended else last]
        self._scored_frames = end
        dropped = max(end - self._left - self._first_frame, 0)
        self._pieces = [kept[dropped:]]
        self._first_frame += dropped
        return True

    def _window_costs(self, frames: Array) -> Array:
        if self._takes_samples and np.abs(frames).max() <= 1 and (frames % 1).any():
            raise SegmentError(
                "librasr got samples between -1 and 1, but RASR's have the range of 16 bits. "
                "Read them as int16, or multiply them by 32768."
            )
        features = self._fed.features(frames)
        if not len(features):
            return np.zeros((0, 0), np.float32)
        costs = self._scorer.costs(Segment(None, features), self._prior)
        return costs if self._is_ctc else self._fed.one_row_each(costs, len(frames), len(features))
