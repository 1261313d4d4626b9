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

/* `entries` has `bytes` bytes of int32 records, one a pronunciation: the word's number, or -1 to keep
 * it out of results; the numbers of classes and of tokens; the classes; the tokens. An entry without
 * tokens is a pause or noise. With a `blank` other than -1 the topology is CTC's, and a pause that
 * consists of it must be among the entries. */
typedef struct {
    const int32_t *entries;
    int64_t bytes, words, classes, blank;
} sb_lexicon;

/* Compiles both into one block without pointers. Returns its size or a status. It calls
 * `release_rows` when it has read the model's rows, so that they can be freed before the block is made. */
int64_t sb_compile_network(const sb_lexicon *lexicon, const sb_ngrams *model, void **network,
                           void (*release_rows)(void));
void sb_free_network(void *network);

/* The start of a compiled network; network.h has the rest. */
typedef struct {
    int64_t version, bytes, classes, words;
} sb_network;

/* Whether these bytes start with a network of this version. A search checks the rest as it goes. */
int sb_is_network(const sb_network *network, int64_t bytes);

/* Lowers each of `costs`, [words], to what that word's first token costs in the empty history. */
void sb_unigram_costs(const sb_network *network, float *costs);

/* A path costs its classes' costs, lm_scale times its tokens' and the sentence end's costs, and
 * word_penalty for each entry that has tokens. A frame keeps at most `size` hypotheses, within
 * `threshold` of the best. Margins are measured up to `max_margin`; 0 saves that work. An extra
 * network's costs are not scaled. */
typedef struct {
    double lm_scale, word_penalty, threshold, max_margin;
    int64_t size, n_best;
} sb_search_settings;

/* The best distinct word sequences in order. `spans` has rows of sequence, word, first frame and
 * the frame after the last. `margins` has for each word of the first sequence how much more the
 * best path costs that turns off before it and does without it. */
typedef struct {
    int64_t sequences, span_count;
    double *costs;
    int32_t *spans;
    float *margins;
} sb_search_result;

#define SB_MAX_EXTRAS 2

typedef struct sb_search sb_search;

/* `costs` is [frames, classes], without NaN, and outlives the search.
 *
 * Each of `extras` is NULL, or a network of the same classes whose words may stand between any two
 * of `network`. A path enters it as at a sentence's start, and stays until it reaches the empty
 * history. It then goes on in the empty history of `network`. All must number their words alike. */
sb_search *sb_open_search(const sb_network *network, const sb_search_settings *settings,
                          const float *costs, int64_t frames,
                          const sb_network *const extras[SB_MAX_EXTRAS]);
/* Works for some milliseconds, so that the caller can be interrupted. Returns 1 while there is more
 * to do, 0 with the result, which the search owns, or a status. If no hypothesis is at a word's end
 * in the last frame, the result has the best ones' finished words. */
int sb_continue_search(sb_search *search, sb_search_result *result);
void sb_close_search(sb_search *search);

#endif
