"""A system's search.config, which names the search's files, its scales and its beam."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from sprint_bridge.nn.io.rasr_config import BEAM_KEYS, SCALE_KEYS, RasrConfig
from sprint_bridge.nn.io.system_files import LEXICON, LM, PRIOR, SEARCH_CONFIG, SystemFolder
from sprint_bridge.speech.search.scales import Beam, Scales
from sprint_bridge.util.errors import ConfigError

_FILE_KEYS = {LEXICON: "lexicon.file", LM: "lm.file", PRIOR: "prior-file"}
_HEADER = "# How this system searches, in RASR's syntax. A rebuild keeps an edited beam.\n[*]\n"


@dataclass(frozen=True)
class SearchConfig:
    """What the file says."""

    lexicon: Path
    lm: Path
    prior: Path
    scales: Scales
    beam: Beam

    @classmethod
    def read(cls, path: Path) -> "SearchConfig":
        return cls._checked(RasrConfig.read(path), path, path.parent.joinpath)

    @classmethod
    def of(cls, system: SystemFolder) -> "SearchConfig":
        return cls._checked(system.search_config, system.path / SEARCH_CONFIG, system.file)

    @classmethod
    def _checked(
        cls, config: RasrConfig, path: Path, locate: Callable[[str], Path]
    ) -> "SearchConfig":
        def number(key: str, minimum: float, default: float = -1) -> float:
            if not minimum <= (value := config.number(key, default)) < float("inf"):
                raise ConfigError(f"In {path}, {key} must be a number of at least {minimum:g}.")
            return value

        files = {name: locate(config.get(key) or name) for name, key in _FILE_KEYS.items()}
        scales = Scales(
            lm=number(SCALE_KEYS["lm"], 0),
            prior=number(SCALE_KEYS["prior"], 0),
            word_penalty=number(SCALE_KEYS["word_penalty"], -1000, default=0),
        )
        beam = Beam(number(BEAM_KEYS["threshold"], 0), int(number(BEAM_KEYS["size"], 1)))
        return cls(files[LEXICON], files[LM], files[PRIOR], scales, beam)


def write_search_config(path: Path, scales: Scales, beam: Beam, prior: str = PRIOR) -> None:
    values: dict[str, object] = {key: name for name, key in _FILE_KEYS.items()}
    values[_FILE_KEYS[PRIOR]] = prior
    values |= {SCALE_KEYS[name]: value for name, value in asdict(scales).items()}
    values |= {BEAM_KEYS[name]: value for name, value in asdict(beam).items()}
    RasrConfig(_HEADER + "".join(f"{key} = {value}\n" for key, value in values.items())).write(path)
