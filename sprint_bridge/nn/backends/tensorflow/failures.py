"""Makes one line of a failure in TensorFlow: what, on which data, and what to change."""

import contextlib
import re
from collections.abc import Callable, Iterator

from sprint_bridge.nn.backends.tensorflow.framework import tf
from sprint_bridge.util.errors import BridgeError

# The stacks, node names and hints that surround TensorFlow's reason.
_SURROUNDINGS = re.compile(
    r"\s+(?!\s|\(\d+\))|Graph execution error|Detected at node|Traceback |Hint: |<stack traces"
    r"|\d+ (root error|successful operation|derived error)"
)
_MARKS = re.compile(r"\{\{function_node .*?\}\}|\[Op:.*|^\s*\(\d+\) \w+:")
_MAX_REASON_CHARACTERS = 600


@contextlib.contextmanager
def explaining_failures(
    kind: type[BridgeError], doing: Callable[[], str], to_save_memory: str
) -> Iterator[None]:
    """Raises `kind` for a failure inside. `doing` gives words such as "in step 3, on 'a'"."""
    try:
        yield
    except (tf.errors.ResourceExhaustedError, MemoryError) as error:
        raise kind(f"Out of memory {doing()}. {to_save_memory} Cause: {_reason(error)}") from error
    except tf.errors.OpError as error:
        raise kind(
            f"TensorFlow failed {doing()}. Check those segments and the config's own code; on a "
            f"GPU, read TensorFlow's lines above and run `doctor --device`. Cause: {_reason(error)}"
        ) from error


def _reason(error: Exception) -> str:
    lines = (line for line in str(error).splitlines() if not _SURROUNDINGS.match(line))
    parts = dict.fromkeys(_MARKS.sub("", line).strip() for line in lines)
    return " ".join(filter(None, parts))[:_MAX_REASON_CHARACTERS] or type(error).__name__
