"""Settings for which checkpoint is loaded, and for what training writes."""

from collections.abc import Mapping
from dataclasses import dataclass

from sprint_bridge.nn.config.options import Count, NonNegative, Options, Size, option


@dataclass(frozen=True)
class Preload:
    """Fills the variables whose name contains `prefix` from another checkpoint."""

    ignored_names: tuple[str, ...]
    ignored_prefixes: tuple[str, ...]
    renamed: Mapping[str, str]
    file: str = option("filename", "")
    prefix: str = option("prefix", "")
    for_training: bool = option("init_for_train", False)
    ignore_missing: bool = option("ignore_missing", False)

    @classmethod
    def read(cls, options: Options) -> "Preload":
        preload = options.fill(
            cls,
            ignored_names=tuple(options.items("ignore_params")),
            ignored_prefixes=tuple(options.items("ignore_params_prefixes")),
            renamed=options.section("var_name_mapping").values,
        )
        options.refuse_unread()
        return preload


@dataclass(frozen=True)
class LoadSettings:
    """Zero and the empty text mean that an option is unset."""

    load_epoch: int
    start_epoch: int
    last_epoch: int
    preloads: tuple[Preload, ...]
    model: str = option("model", "")
    load: str = option("load", "")
    epoch: Size = option("epoch", 0)
    import_for_first_epoch: str = option("import_model_train_epoch1", "")
    allow_random: bool = option("allow_random_model_init", False)

    @classmethod
    def read(cls, options: Options) -> "LoadSettings":
        preloads = options.section("preload_from_files")
        is_auto = options.get("start_epoch", "auto") == "auto"
        load_epoch = max(options.integer("load_epoch", 0), 0)
        return options.fill(
            cls,
            load_epoch=load_epoch,
            start_epoch=0 if is_auto else options.integer("start_epoch", 0, 1),
            last_epoch=max(options.integer("num_epochs", 5, 1), load_epoch),
            preloads=tuple(Preload.read(preloads.section(key)) for key in sorted(preloads.values)),
        )


@dataclass(frozen=True)
class Cleanup:
    """Which checkpoints `cleanup_old_models` keeps."""

    keep_last: Size = option("keep_last_n", 2)
    keep_best: Count = option("keep_best_n", 4)
    keep: frozenset[int] | None = None  # None is RETURNN's default pattern


@dataclass(frozen=True)
class SaveSettings:
    """What training writes, and how often."""

    cleanup: Cleanup | None
    every_epochs: Size = option("save_interval", 1)
    every_minutes: NonNegative = option("save_minutes", 15)
    retry_seconds: NonNegative = option("save_retry_seconds", 600)
    save_initial: bool = option("save_epoch1_initial_model", False)
    prior_file: str = option("ctc_prior_file", "")
    tensorboard_folder: str = option("tensorboard_dir", "")
    plot_curves: bool = option("learning_curves", False)
    network_json: str = option("dump_json", "")
    for_returnn: bool = option("save_returnn_checkpoints", False)

    @classmethod
    def read(cls, options: Options) -> "SaveSettings":
        return options.fill(cls, cleanup=_cleanup(options))


def _cleanup(options: Options) -> Cleanup | None:
    value = options.structure("cleanup_old_models")
    if isinstance(value, tuple | list) and len(value) == 1:  # Published configs have a stray comma.
        value = value[0]
    if not isinstance(value, Mapping):
        return Cleanup() if options.flag("cleanup_old_models") else None
    section = Options(value, f"`cleanup_old_models` of {options.origin}")
    if not all(str(epoch).isdecimal() for epoch in section.items("keep")):
        raise section.wrong("keep", "a list of epochs")
    keep = frozenset(map(int, section.items("keep"))) if section.has("keep") else None
    cleanup = section.fill(Cleanup, keep=keep)
    section.refuse_unread()
    return cleanup
