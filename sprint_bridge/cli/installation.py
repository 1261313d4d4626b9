"""The commands that try an installation: `doctor` and `demo`."""

from typing import Annotated

from sprint_bridge import api
from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import RasrDir, about, command
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import printable


@command("doctor --rasr rasr/bin am.config", groups.START)
def doctor(
    config: Annotated[str | None, about("a model's config to check")] = None,
    /,
    *,
    rasr: RasrDir = None,
    device: Annotated[
        str | None, about("a device such as gpu:0, to compare training steps with the CPU's")
    ] = None,
) -> int:
    """Check the installation, RASR and a config."""
    status = 0
    for finding in api.doctor(config, rasr=rasr, device=device):
        print(f"{finding.level:8}{finding.subject}: {printable(finding.detail)}", flush=True)
        if finding.remedy:
            print(f"{'':8}-> {finding.remedy}")
        if finding.level == "problem":
            status = 1
    return status


@command("demo --output demo", groups.START)
def demo(
    *,
    output: Annotated[str | None, about("a new folder (default: sprint-bridge-demo)")] = None,
    rasr: RasrDir = None,
    no_rasr: Annotated[bool, about("use a stand-in for RASR, even if RASR is installed")] = False,
    audio: Annotated[bool, about("only write synthetic data for `build`")] = False,
) -> None:
    """Train and recognise a small synthetic task."""
    from sprint_bridge.demo.run import run_demo, write_demo_audio

    if [rasr is not None, no_rasr, audio].count(True) > 1:
        raise ConfigError("Give only one of --rasr, --no-rasr and --audio.")
    if audio:
        write_demo_audio(output)
    else:
        run_demo(output, rasr, use_rasr=not no_rasr)
