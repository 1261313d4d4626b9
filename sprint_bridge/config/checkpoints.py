"""Settings for which checkpoint is loaded, and for what training writes."""

from collections.abc import Mapping
from dataclasses import dataclass

from sprint_bridge.config.options import Options


@dataclass(frozen=True)
class Preload:
    """Fills the variables whose name contains `prefix` from another checkpoint."""

    file: str
    prefix: str
    for_training: bool
    ignore_missing: bool
    ignored_names: tuple[str, ...]
    ignored_prefixes: tuple[str, ...]
    renamed: Mapping[str, str]

    @classmethod
    def read(cls, options: Options) -> "Preload":
        preload = cls(
            options.text("filename"),
            options.text("prefix"),
            options.flag("init_for_train"),
            options.flag("ignore_missing"),
            tuple(options.items("ignore_params")),
            tuple(options.items("ignore_params_prefixes")),
            options.section("var_name_mapping").values,
        )
        options.refuse_unread()
        return preload


@dataclass(frozen=True)
class LoadSettings:
    """Zero and the empty text mean that an option is unset."""

    model: str
    load: str
    load_epoch: int
    epoch: int
    start_epoch: int
    last_epoch: int
    import_for_first_epoch: str
    preloads: tuple[Preload, ...]
    allow_random: bool

    @classmethod
    def read(cls, options: Options) -> "LoadSettings":
        preloads = options.section("preload_from_files")
        is_auto = options.get("start_epoch", "auto") == "auto"
        load_epoch = max(options.integer("load_epoch", 0), 0)
        return cls(
            options.text("model"),
            options.text("load"),
            load_epoch,
            options.integer("epoch", 0, 1),
            0 if is_auto else options.integer("start_epoch", 0, 1),
            max(options.integer("num_epochs", 5, 1), load_epoch),
            options.text("import_model_train_epoch1"),
            tuple(Preload.read(preloads.section(name)) for name in sorted(preloads.values)),
            options.flag("allow_random_model_init"),
        )


@dataclass(frozen=True)
class Cleanup:
    """Which checkpoints `cleanup_old_models` keeps."""

    keep_last: int
    keep_best: int
    keep: frozenset[int] | None  # None is RETURNN's default pattern


@dataclass(frozen=True)
class SaveSettings:
    """What training writes, and how often."""

    every_epochs: int
    every_seconds: float
    retry_seconds: float
    save_initial: bool
    cleanup: Cleanup | None
    prior_file: str
    tensorboard_folder: str
    plot_curves: bool
    network_json: str
    for_returnn: bool

    @classmethod
    def read(cls, options: Options) -> "SaveSettings":
        return cls(
            options.integer("save_interval", 1, 1),
            60 * options.number("save_minutes", 15, 0),
            options.number("save_retry_seconds", 600, 0),
            options.flag("save_epoch1_initial_model"),
            _cleanup(options),
            options.text("ctc_prior_file"),
            options.text("tensorboard_dir"),
            options.flag("learning_curves"),
            options.text("dump_json"),
            options.flag("save_returnn_checkpoints"),
        )


def _cleanup(options: Options) -> Cleanup | None:
    value = options.structure("cleanup_old_models")
    if isinstance(value, tuple | list) and len(value) == 1:  # Published configs have a stray comma.
        value = value[0]
    if isinstance(value, Mapping):
        section = Options(value, f"`cleanup_old_models` of {options.origin}")
    elif options.flag("cleanup_old_models"):
        section = Options({}, options.origin)
    else:
        return None
    if not all(str(epoch).isdecimal() for epoch in section.items("keep")):
        raise section.wrong("keep", "a list of epochs")
    cleanup = Cleanup(
        section.integer("keep_last_n", 2, 1),
        section.integer("keep_best_n", 4, 0),
        frozenset(map(int, section.items("keep"))) if section.has("keep") else None,
    )
    section.refuse_unread()
    return cleanup
