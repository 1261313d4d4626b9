"""Input beyond these limits is refused at once. docs/limits.md explains them."""

MAX_SEGMENT_FRAMES = 2_000_000
MAX_ATTENTION_FRAMES = 16_384
MAX_ENTRY_BYTES = 2**31 - 1
MAX_TEXT_BYTES = 2**30
MAX_CONFIG_NESTING = 64
MAX_TEXT_LINES = 20_000_000
MAX_SMALL_TEXT_BYTES = 2**25  # configs, priors, vocabularies and bundles
MAX_CORPUS_BYTES = 2**32
MAX_CONFIG_FILES = 256
MAX_CORPUS_FILES = 65_536
