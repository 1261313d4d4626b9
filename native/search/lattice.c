/* Pruning the lattice, and reading the best word sequences from it. */
#include "search/lattice.h"

#include <float.h>
#include <math.h>

/* Beyond this many junctions the threshold shrinks, which bounds the memory of a long search. */
#define MAX_JUNCTIONS (1 << 20)
/* Beyond this many steps a list of the best paths stays shorter than was asked. */
#define MAX_PATH_STEPS (1 << 21)

/* Marks each trace with the least extra cost of a path from it to a hypothesis. */
static int64_t mark(lattice *l, const hypothesis *active, int64_t count) {
    l->marks.count = 0;
    RESERVE(*l->escape, l->marks, l->traces.count);
    for (int64_t i = 0; i < l->traces.count; i++) l->marks.at[i].extra_cost = INFINITY;
    for (int64_t i = 0; i < count; i++) l->marks.at[active[i].trace].extra_cost = 0;
    int64_t junctions = 0;
    for (int64_t i = l->traces.count - 1; i > 0; i--) {
        trace *t = &l->traces.at[i];
        float extra_cost = l->marks.at[i].extra_cost;
        if (extra_cost == INFINITY) continue;
        float *before = &l->marks.at[t->previous].extra_cost;
        if (extra_cost < *before) *before = extra_cost;
        if (t->word != JUNCTION) continue;
        extra_cost += t->extra_cost;
        if (extra_cost > l->threshold) t->worse = t->previous;
        before = &l->marks.at[t->worse].extra_cost;
        if (extra_cost < *before) *before = extra_cost;
        junctions += t->worse != t->previous;
    }
    return junctions;
}

void sb_prune_lattice(lattice *l, hypothesis *active, int64_t count) {
    while (mark(l, active, count) > MAX_JUNCTIONS)
        l->threshold = l->threshold > 0.01f ? 0.7f * fminf(l->threshold, 1000) : -1;
    int32_t kept = 1;
    l->marks.at[0].moved_to = 0;
    for (int64_t i = 1; i < l->traces.count; i++) {
        if (l->marks.at[i].extra_cost == INFINITY) continue;
        trace t = l->traces.at[i];
        t.previous = l->marks.at[t.previous].moved_to;
        if (t.word == JUNCTION) t.worse = l->marks.at[t.worse].moved_to;
        int is_idle = t.word == JUNCTION && t.worse == t.previous;
        l->marks.at[i].moved_to = is_idle ? t.previous : kept;
        if (!is_idle) l->traces.at[kept++] = t;
    }
    for (int64_t i = 0; i < count; i++) active[i].trace = l->marks.at[active[i].trace].moved_to;
    l->traces.count = kept;
    if (l->limit < 2LL * kept) l->limit = 2LL * kept;
}

static void push(lattice *l, path_end added) {
    RESERVE(*l->escape, l->heap, 1);
    path_end *heap = l->heap.at;
    int64_t i = l->heap.count++;
    for (; i && added.extra_cost < heap[(i - 1) / 2].extra_cost; i = (i - 1) / 2)
        heap[i] = heap[(i - 1) / 2];
    heap[i] = added;
}

static path_end pop(lattice *l) {
    path_end *heap = l->heap.at, best = heap[0], last = heap[--l->heap.count];
    int64_t i = 0;
    for (int64_t child; (child = 2 * i + 1) < l->heap.count; i = child) {
        child += child + 1 < l->heap.count && heap[child + 1].extra_cost < heap[child].extra_cost;
        if (last.extra_cost <= heap[child].extra_cost) break;
        heap[i] = heap[child];
    }
    heap[i] = last;
    return best;
}

/* Follows the best way to the start, and queues the turnings. Returns 0 if a cheaper path with the
 * same words has been there. */
static int follow(lattice *l, path_end *path) {
    for (;;) {
        int32_t *seen = map_value(*l->escape, &l->seen, path->hash + path->trace);
        if (*seen) return 0;
        *seen = 1;
        if (!path->trace) return 1;
        trace t = l->traces.at[path->trace];
        if (t.word == JUNCTION) {
            push(l, (path_end){path->extra_cost + t.extra_cost, t.worse, path->words, path->hash});
        } else {
            *EXTEND(*l->escape, l->words, 1) = (path_word){t.word, t.end_frame, path->words};
            path->words = l->words.count - 1;
            if (t.word != PAUSE) path->hash = mixed(mixed(path->hash + 1) + t.word);
        }
        path->trace = t.previous;
    }
}

void sb_best_paths(lattice *l, int32_t last, double cost, int64_t wanted, sb_search_result *result) {
    push(l, (path_end){.trace = last, .words = -1});
    while (l->heap.count && l->costs.count < wanted && l->seen.count < MAX_PATH_STEPS) {
        path_end path = pop(l);
        if (!follow(l, &path)) continue;
        for (int32_t i = path.words, start_frame = 0; i >= 0; i = l->words.at[i].next) {
            path_word w = l->words.at[i];
            int32_t span[] = {l->costs.count, w.word, start_frame, w.end_frame};
            if (w.word != PAUSE) memcpy(EXTEND(*l->escape, l->spans, 4), span, sizeof span);
            start_frame = w.end_frame;
        }
        *EXTEND(*l->escape, l->costs, 1) = cost + path.extra_cost;
    }
    *result = (sb_search_result){l->costs.count, l->spans.count / 4, l->costs.at, l->spans.at};
}

/* Lowers the margins of the best words between a junction on the best way and the place where its
 * worse side has left that way, unless that side has them too. Words count from the last. */
static void challenge(lattice *l, int32_t junction) {
    const trace *traces = l->traces.at;
    int32_t fork = traces[junction].worse, first = l->marks.at[junction].words_after;
    while (l->marks.at[fork].words_after < 0) fork = traces[fork].previous;
    int32_t end = l->marks.at[fork].words_after;
    for (int32_t t = traces[junction].worse; t != fork; t = traces[t].previous)
        for (int32_t i = first; i < end && traces[t].word >= 0; i++)
            if (l->best_words.at[i].word == traces[t].word && l->best_words.at[i].kept_by != junction) {
                l->best_words.at[i].kept_by = junction;
                break;
            }
    for (int32_t i = first; i < end; i++) {
        float *margin = &l->margins.at[l->margins.count - 1 - i];
        if (l->best_words.at[i].kept_by != junction) *margin = fminf(*margin, traces[junction].extra_cost);
    }
}

float *sb_word_margins(lattice *l, int32_t last, float max_margin) {
    l->marks.count = 0;
    RESERVE(*l->escape, l->marks, l->traces.count);
    for (int64_t t = 0; t < l->traces.count; t++) l->marks.at[t].words_after = -1;
    for (int32_t t = last; t; t = l->traces.at[t].previous) {
        l->marks.at[t].words_after = l->best_words.count;
        if (l->traces.at[t].word < 0) continue;
        EXTEND(*l->escape, l->best_words, 1)->word = l->traces.at[t].word;
        l->best_words.at[l->best_words.count - 1].kept_by = 0;
        *EXTEND(*l->escape, l->margins, 1) = max_margin;
    }
    l->marks.at[0].words_after = l->best_words.count;
    for (int32_t t = last; t; t = l->traces.at[t].previous)
        if (l->traces.at[t].word == JUNCTION && l->traces.at[t].extra_cost < max_margin)
            challenge(l, t);
    return l->margins.at;
}

void sb_free_lattice(lattice *l) {
    void *owned[] = {l->traces.at, l->marks.at, l->heap.at,       l->words.at,  l->seen.slots,
                     l->costs.at,  l->spans.at, l->best_words.at, l->margins.at};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
}
