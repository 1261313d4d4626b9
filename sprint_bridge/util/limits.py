"""Input beyond these limits is refused at once. docs/limits.md explains them."""

MAX_SEGMENT_FRAMES = 2_000_000
MAX_FULL_SUM_PAIRS = 2**28  # frames times states of a transcript, at 8 bytes each
MAX_TRAINED_ATTENTION_FRAMES = 16_384
MAX_SCORED_ATTENTION_FRAMES = 65_536
MAX_ENTRY_BYTES = 2**31 - 1
MAX_TEXT_BYTES = 2**30
MAX_ARPA_BYTES = 2**33
MAX_NGRAMS = 250_000_000
MAX_LM_WORDS = 20_000_000
MAX_TERM_CHARACTERS = 1000  # of one hot word or phrase
MAX_CALL_CHARACTERS = 100_000  # of all those of a call
MAX_CONFIG_NESTING = 64
MAX_TEXT_LINES = 20_000_000
MAX_SMALL_TEXT_BYTES = 2**25  # configs, priors, vocabularies and bundles
MAX_CORPUS_BYTES = 2**32
MAX_CONFIG_FILES = 256
MAX_CORPUS_FILES = 65_536
