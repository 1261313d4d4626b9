/* The paths that a search has taken. A hypothesis points to a trace, and traces to earlier ones.
 *
 * A trace is either the end of a word or a junction, where a worse hypothesis recombined with a
 * better one. All that follows is the same for both, so the worse one's paths cost a constant more.
 * Without junctions the traces are the Viterbi paths; with them, a word lattice that has every path
 * within the beam, and needs no assumption about word boundaries. */
#ifndef SPRINT_BRIDGE_LATTICE_H
#define SPRINT_BRIDGE_LATTICE_H

#include "search/containers.h"

enum { PAUSE = -1, JUNCTION = -2 };

/* Trace 0 is the start. */
typedef struct {
    int32_t previous, word; /* a word's number, PAUSE or JUNCTION */
    union {
        int32_t end_frame;
        int32_t worse;
    };
    float extra_cost; /* of `worse` */
} trace;

typedef struct {
    float cost;
    int32_t place, trace;
} hypothesis;

/* The end of a path, which is followed from the last frame towards the first. */
typedef struct {
    float extra_cost;
    int32_t trace, words;
    uint64_t hash; /* of its words */
} path_end;

typedef struct {
    int32_t word, end_frame, next;
} path_word;

typedef struct {
    jmp_buf *escape;
    float threshold; /* Only paths within this of a hypothesis are kept; negative for none. */
    int64_t limit;   /* the number of traces at which to prune */
    ARRAY(trace) traces;
    ARRAY(union { float extra_cost; int32_t moved_to; int32_t words_after; }) marks;
    ARRAY(path_end) heap;
    ARRAY(path_word) words;
    map seen;
    ARRAY(double) costs;
    ARRAY(int32_t) spans;
    ARRAY(struct { int32_t word; int32_t kept_by; }) best_words;
    ARRAY(float) margins;
} lattice;

static inline int32_t add_trace(lattice *l, trace added) {
    *EXTEND(*l->escape, l->traces, 1) = added;
    return l->traces.count - 1;
}

/* Makes `kept` stand for both hypotheses. */
static inline void recombine(lattice *l, hypothesis *kept, float cost, int32_t from) {
    int32_t better = cost < kept->cost ? from : kept->trace;
    float extra_cost = __builtin_fabsf(cost - kept->cost);
    if (UNLIKELY(extra_cost <= l->threshold) && from != kept->trace) {
        int32_t worse = better == from ? kept->trace : from;
        better = add_trace(l, (trace){better, JUNCTION, .worse = worse, extra_cost});
    }
    kept->trace = better;
    kept->cost = cost < kept->cost ? cost : kept->cost;
}

/* Drops the traces that no hypothesis needs, and renumbers the others. */
void sb_prune_lattice(lattice *l, hypothesis *active, int64_t count);
void sb_best_paths(lattice *l, int32_t last, double cost, int64_t wanted, sb_search_result *result);
/* Returns a value for each word on the best way to `last`, as search.h describes them. */
float *sb_word_margins(lattice *l, int32_t last, float max_margin);
void sb_free_lattice(lattice *l);

#endif
