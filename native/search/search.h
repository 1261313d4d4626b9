/* N-gram models and the beam search. All state is in the objects that these functions return, and
 * a compiled network is only read, so callers may run any number of searches on it at once.
 * A cost is a negative natural logarithm. */
#ifndef SPRINT_BRIDGE_SEARCH_H
#define SPRINT_BRIDGE_SEARCH_H

#include <stdint.h>

enum sb_search_status { SB_NO_MEMORY = -1, SB_MALFORMED = -2 };

#define SB_MAX_ORDER 32
#define SB_LOG_ZERO (-99.0f)

/* Every model's first two tokens. */
enum { SB_SENTENCE_BEGIN, SB_SENTENCE_END };

/* A back-off model. rows[n - 1] has counts[n - 1] rows of n int32 tokens, a float log10 probability
 * and a float log10 back-off weight. `vocabulary` spells the tokens, each with a line feed, and
 * ends with a zero byte. */
typedef struct {
    int64_t order, counts[SB_MAX_ORDER];
    void *rows[SB_MAX_ORDER];
    char *vocabulary;
    int64_t vocabulary_bytes;
} sb_ngrams;

/* What a reader has found. `problem` says what is wrong in `line`, after SB_MALFORMED. */
typedef struct {
    sb_ngrams model;
    int64_t announced[SB_MAX_ORDER], line;
    char problem[256];
} sb_arpa;

/* Reads an ARPA file from blocks that may be cut anywhere; an empty one ends it. Row i of the
 * unigrams is token i. Log probabilities are at least SB_LOG_ZERO, which is also that of a token
 * without a unigram. Only a sentence end without one gets 0, so that sentences can end. */
sb_arpa *sb_open_arpa(void);
int sb_read_arpa(sb_arpa *reader, const char *block, int64_t bytes);
void sb_close_arpa(sb_arpa *reader);

/* Writes the model to a file descriptor. Returns 0 or an errno. */
int sb_write_arpa(const sb_ngrams *model, int descriptor);

#endif
