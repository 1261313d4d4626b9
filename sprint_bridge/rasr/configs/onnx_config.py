"""What a config needs to know of an ONNX model that RASR runs itself."""

from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.rasr.configs.templates import Template
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import log


def set_io_map(template: Template, model: AcousticModel) -> None:
    """Names the model's inputs and output, and refuses a model that RASR would misread."""
    assert model.source.onnx
    network = model.source.onnx.network
    session = network.session
    lengths = session.lengths
    obstacles = {
        "axes other than batch, time, features": not network.is_batch_major,
        "values other than float32": {session.features.type, session.output.type}
        != {"tensor(float)"},
        "lengths other than a vector of int32": lengths
        and (lengths.type != "tensor(int32)" or not lengths.shape),
        f"{network.kind} as its output": network.kind in ("probabilities", "costs"),
    }
    for obstacle in filter(obstacles.__getitem__, obstacles):
        mode = "recognize-ctc-cache" if template.has_blank else "recognize"
        raise ConfigError(f"RASR cannot run {model}, which has {obstacle}. Use the mode {mode}.")
    if not template.has_blank and model.frame_step > 1:
        log.warning(
            "%s gives one output in %d frames, and RASR's HMM then runs at that rate. Unless it is "
            "made for that, use the mode recognize.",
            *(model, model.frame_step),
        )
    ports = {"features": session.features, "features-size": lengths}
    ports |= dict.fromkeys(("output", "outputs"), session.output)
    for key in [key for key in template.config.settings if ".io-map." in key]:
        port = ports[key.rpartition(".")[2]]
        template.config.set(key, port.name if port else "")
