/* A time-synchronous Viterbi beam search through the places of space.h.
 *
 * There is a space for the main network, and one for each extra network. A place's id is ID_STEP
 * times its number, plus its space's. A hypothesis's `place` is twice that id, and one more while
 * CTC's blank follows its label. The blank between words is a pause like any other. Costs count from
 * the frame's best. */
#include <float.h>
#include <math.h>

#include "search/lattice.h"
#include "search/space.h"

/* Stands for an infinite cost, so that some hypothesis always survives. */
#define IMPOSSIBLE 1e6f
#define WORK_PER_CALL (1 << 19)
/* The space is forgotten when it has this many steps, beyond those that the beam needs. */
#define MAX_STEPS (1 << 19)
#define FIRST_TRACE_LIMIT (1 << 16)
#define BINS 256

enum { MAIN, SPACES = 1 + SB_MAX_EXTRAS, ID_STEP = 4 };

/* A hypothesis between two words, whose `place` is an id. For CTC, the next word cannot start with
 * `last_label`. */
typedef struct {
    hypothesis at_root;
    int32_t last_label, same_root;
} word_end;

struct sb_search {
    jmp_buf escape;
    sb_search_settings settings;
    const float *costs;
    int64_t frames, frame;
    space spaces[SPACES];
    int space_count;
    lattice lattice;
    ARRAY(hypothesis) active, next;
    ARRAY(word_end) word_ends;
    ARRAY(place) kept;
    float *emissions; /* this frame's costs */
    double offset;    /* the cost that the hypotheses' costs count from */
    float width;      /* the threshold, or less while the beam is full */
    float cutoff;     /* for the hypotheses in `next` */
};

static inline int32_t number_of(uint32_t id) { return id / ID_STEP; }

static inline int which_space(uint32_t id) { return id % ID_STEP; }

static inline space *space_of(sb_search *s, int32_t id) { return &s->spaces[which_space(id)]; }

static inline place *place_of(sb_search *s, int32_t id) {
    return &space_of(s, id)->places.at[number_of(id)];
}

static inline int32_t root_id(sb_search *s, int which, int32_t state) {
    return ID_STEP * sb_place(&s->spaces[which], state, 0) + which;
}

static inline void arrive(sb_search *s, int32_t at, float cost, int32_t from) {
    int32_t *slot = &place_of(s, at >> 1)->slots[at & 1];
    if (*slot < s->next.count && s->next.at[*slot].place == at) {
        recombine(&s->lattice, &s->next.at[*slot], cost, from);
    } else {
        *slot = s->next.count;
        *EXTEND(s->escape, s->next, 1) = (hypothesis){cost, at, from};
    }
    if (cost + s->width < s->cutoff) s->cutoff = cost + s->width;
}

static inline const place *expanded(sb_search *s, int32_t id) {
    if (UNLIKELY(!place_of(s, id)->first_step)) sb_expand_place(space_of(s, id), number_of(id));
    return place_of(s, id);
}

/* Takes a range of a place's steps, but none with the label `barred`. */
static inline void take_steps(sb_search *s, int32_t id, int32_t first, int32_t end, float base,
                              int32_t from, int32_t barred) {
    space *own = space_of(s, id);
    const step *steps = &own->steps.at[place_of(s, id)->first_step];
    for (int32_t i = first; i < end; i++) {
        float cost = base + steps[i].cost + s->emissions[steps[i].label];
        if (!(cost <= s->cutoff) || steps[i].label == barred) continue;
        int32_t target = steps[i].target ? steps[i].target : sb_take_step(own, number_of(id), i);
        arrive(s, 2 * (ID_STEP * target + which_space(id)), cost, from);
    }
}

static inline void advance(sb_search *s, hypothesis h, int32_t blank) {
    int32_t id = h.place >> 1, in_blank = h.place & 1;
    place p = *expanded(s, id);
    float cost = h.cost + s->emissions[in_blank ? blank : p.label];
    if (cost <= s->cutoff) arrive(s, h.place, cost, h.trace);
    if (blank >= 0 && !in_blank && p.children && h.cost + s->emissions[blank] <= s->cutoff)
        arrive(s, h.place + 1, h.cost + s->emissions[blank], h.trace);
    take_steps(s, id, p.endings, p.endings + p.children, h.cost - p.look_ahead, h.trace,
               blank >= 0 && !in_blank ? p.label : -1);
}

static void start_words(sb_search *s, word_end end) {
    hypothesis h = end.at_root;
    int32_t steps = expanded(s, h.place)->children;
    int32_t words = space_of(s, h.place)->header->word_branches;
    float with_penalty = h.cost + s->settings.word_penalty;
    take_steps(s, h.place, 0, words, with_penalty, h.trace, end.last_label);
    take_steps(s, h.place, words, steps, h.cost, h.trace, end.last_label);
    for (int extra = 1; extra < s->space_count && which_space(h.place) == MAIN; extra++) {
        const network_header *header = s->spaces[extra].header;
        int32_t entrance = root_id(s, extra, header->start_state);
        expanded(s, entrance);
        take_steps(s, entrance, 0, header->word_branches, with_penalty + header->start_cost, h.trace,
                   end.last_label);
    }
}

static void add_word_end(sb_search *s, hypothesis h, int32_t word, int32_t last_label) {
    int32_t *slot = &place_of(s, h.place)->slots[0];
    int is_listed = *slot < s->word_ends.count && s->word_ends.at[*slot].at_root.place == h.place;
    int32_t first = is_listed ? *slot : -1, same = first;
    while (same >= 0 && s->word_ends.at[same].last_label != last_label)
        same = s->word_ends.at[same].same_root;
    if (same >= 0 && h.cost - s->word_ends.at[same].at_root.cost > fmaxf(s->lattice.threshold, 0))
        return;
    h.trace = add_trace(&s->lattice, (trace){h.trace, word, .end_frame = s->frame});
    if (same >= 0) {
        recombine(&s->lattice, &s->word_ends.at[same].at_root, h.cost, h.trace);
    } else {
        *slot = s->word_ends.count;
        *EXTEND(s->escape, s->word_ends, 1) = (word_end){h, last_label, first};
    }
}

static void end_words(sb_search *s, float threshold) {
    const network_header *header = s->spaces[MAIN].header;
    s->word_ends.count = 0;
    if (!s->frame) {
        hypothesis start = {s->spaces[MAIN].scale * header->start_cost,
                            root_id(s, MAIN, header->start_state)};
        *EXTEND(s->escape, s->word_ends, 1) = (word_end){start, -1, -1};
    }
    for (int64_t i = 0; i < s->active.count; i++) {
        hypothesis h = s->active.at[i];
        int32_t id = h.place >> 1;
        if (!place_of(s, id)->endings || h.place & 1) continue;
        place p = *expanded(s, id);
        space *own = space_of(s, id);
        for (int32_t ending = 0; ending < p.endings; ending++) {
            hypothesis end = h;
            end.cost += own->steps.at[p.first_step + ending].cost - p.look_ahead;
            if (!(end.cost <= threshold)) continue;
            int32_t root, word = sb_end_word(own, number_of(id), ending, &end.cost, &root);
            int returns = which_space(id) != MAIN && !own->places.at[root].state;
            end.place = returns ? root_id(s, MAIN, 0) : ID_STEP * root + which_space(id);
            add_word_end(s, end, word, header->blank >= 0 ? p.label : -1);
        }
    }
}

/* Returns the cost below which the beam's size is reached, and how many at that cost still fit. */
static float cost_at_size(const sb_search *s, float best, float limit, int64_t *room) {
    int64_t counts[BINS + 1] = {0};
    float worst = 0;
    for (int64_t i = 0; i < s->next.count; i++) {
        float cost = s->next.at[i].cost - best;
        if (cost <= limit && cost > worst) worst = cost;
    }
    if (worst < 1e-6f) return limit;
    float bins_per_cost = BINS / worst;
    for (int64_t i = 0; i < s->next.count; i++) {
        float cost = s->next.at[i].cost - best;
        if (cost <= worst) counts[(int)(cost * bins_per_cost)]++;
    }
    for (int bin = 0; bin <= BINS; *room -= counts[bin++])
        if (counts[bin] > *room) return bin / bins_per_cost;
    return limit;
}

/* Makes the best of `next` the active hypotheses, with the very best in front. */
static void prune(sb_search *s) {
    hypothesis *next = s->next.at;
    int64_t best_index = 0;
    for (int64_t i = 1; i < s->next.count; i++)
        if (next[i].cost < next[best_index].cost) best_index = i;
    if (!s->next.count || !isfinite(next[best_index].cost)) {
        s->spaces[MAIN].is_damaged = 1;
        longjmp(s->escape, SB_MALFORMED);
    }
    hypothesis best = next[best_index];
    next[best_index] = next[0];
    next[0] = best;
    float limit = s->width, threshold = s->settings.threshold;
    int64_t room = s->settings.size;
    if (s->next.count > room) limit = cost_at_size(s, best.cost, limit, &room);
    s->active.count = 0;
    RESERVE(s->escape, s->active, s->next.count);
    hypothesis *kept = s->active.at;
    for (int64_t i = 0; i < s->next.count; i++) {
        *kept = next[i];
        kept->cost -= best.cost;
        kept += kept->cost <= limit;
    }
    s->active.count = kept - s->active.at < s->settings.size ? kept - s->active.at : s->settings.size;
    s->offset += best.cost;
    /* While the beam is full, most of what lies far beyond its edge would be made in vain. */
    s->width = fminf(limit + 0.1f * threshold, threshold);
}

static void clear_spaces(sb_search *s) {
    for (int i = 0; i < s->space_count; i++) sb_clear_space(&s->spaces[i]);
}

/* Keeps only the active hypotheses' places. */
static void renew_spaces(sb_search *s) {
    s->kept.count = 0;
    for (int64_t i = 0; i < s->active.count; i++)
        *EXTEND(s->escape, s->kept, 1) = *place_of(s, s->active.at[i].place >> 1);
    clear_spaces(s);
    for (int64_t i = 0; i < s->active.count; i++) {
        space *own = space_of(s, s->active.at[i].place >> 1);
        int32_t number = sb_place(own, s->kept.at[i].state, s->kept.at[i].node);
        own->places.at[number].look_ahead = s->kept.at[i].look_ahead;
        s->active.at[i].place = 2 * ID_STEP * number + s->active.at[i].place % (2 * ID_STEP);
    }
}

static void search_frame(sb_search *s) {
    int64_t classes = s->spaces[MAIN].header->head.classes;
    const float *costs = s->costs + s->frame * classes;
    for (int64_t c = 0; c < classes; c++) {
        float cost = costs[c] < IMPOSSIBLE ? costs[c] : IMPOSSIBLE;
        s->emissions[c] = cost > -IMPOSSIBLE ? cost : -IMPOSSIBLE;
    }
    int64_t steps = 0;
    for (int i = 0; i < s->space_count; i++) steps += s->spaces[i].steps.count;
    if (steps > MAX_STEPS + 32 * s->active.count) renew_spaces(s);
    if (s->lattice.traces.count > s->lattice.limit)
        sb_prune_lattice(&s->lattice, s->active.at, s->active.count);
    end_words(s, s->width);
    s->next.count = 0;
    s->cutoff = FLT_MAX;
    int32_t blank = s->spaces[MAIN].header->blank;
    for (int64_t i = 0; i < s->active.count; i++) advance(s, s->active.at[i], blank);
    for (int64_t i = 0; i < s->word_ends.count; i++) start_words(s, s->word_ends.at[i]);
    prune(s);
    s->frame++;
}

static void finish(sb_search *s, sb_search_result *result) {
    end_words(s, FLT_MAX);
    for (int64_t i = 0, ended = 0; i < s->word_ends.count; i++) {
        hypothesis h = s->word_ends.at[i].at_root;
        if (which_space(h.place) != MAIN) continue;
        if (!ended++) s->active.count = 0;
        int32_t state = place_of(s, h.place)->state;
        h.cost += sb_entry_cost(&s->spaces[MAIN], &state, s->spaces[MAIN].header->sentence_end);
        *EXTEND(s->escape, s->active, 1) = h;
    }
    hypothesis last = s->active.at[0];
    for (int64_t i = 1; i < s->active.count; i++)
        recombine(&s->lattice, &last, s->active.at[i].cost, s->active.at[i].trace);
    sb_best_paths(&s->lattice, last.trace, s->offset + last.cost, s->settings.n_best, result);
    result->margins = sb_word_margins(&s->lattice, last.trace, s->settings.max_margin);
}

static space open_space(sb_search *s, const sb_network *network, float scale) {
    const network_header *header = (const network_header *)network;
    return (space){.escape = &s->escape, .header = header, .network = arrays_of(header),
                   .scale = scale};
}

sb_search *sb_open_search(const sb_network *network, const sb_search_settings *settings,
                          const float *costs, int64_t frames,
                          const sb_network *const extras[SB_MAX_EXTRAS]) {
    sb_search *s = calloc(1, sizeof *s);
    if (!s) return NULL;
    s->settings = *settings;
    s->width = s->settings.threshold = fmin(settings->threshold, 1e30);
    s->costs = costs;
    s->frames = frames;
    s->spaces[s->space_count++] = open_space(s, network, settings->lm_scale);
    for (int i = 0; i < SB_MAX_EXTRAS && extras[i]; i++)
        s->spaces[s->space_count++] = open_space(s, extras[i], 1);
    float kept = settings->n_best > 1 ? s->width : settings->max_margin;
    s->lattice = (lattice){.escape = &s->escape, .limit = FIRST_TRACE_LIMIT,
                           .threshold = kept > 0 ? kept : -1};
    return s;
}

int sb_continue_search(sb_search *s, sb_search_result *result) {
    if (!s) return SB_NO_MEMORY;
    if (setjmp(s->escape)) {
        for (int i = 0; i < s->space_count; i++)
            if (s->spaces[i].is_damaged) return SB_MALFORMED;
        return SB_NO_MEMORY;
    }
    int64_t classes = s->spaces[MAIN].header->head.classes;
    if (!s->emissions) {
        s->emissions = zeroed(s->escape, classes, sizeof(float));
        clear_spaces(s);
        add_trace(&s->lattice, (trace){0});
    }
    for (int64_t work = 0; s->frame < s->frames; work += s->next.count + classes / 16 + 1) {
        if (work > WORK_PER_CALL) return 1;
        search_frame(s);
    }
    finish(s, result);
    return 0;
}

void sb_close_search(sb_search *s) {
    if (!s) return;
    sb_free_lattice(&s->lattice);
    for (space *own = s->spaces; own < s->spaces + SPACES; own++)
        free(own->places.at), free(own->steps.at), free(own->known.slots);
    void *owned[] = {s->active.at, s->next.at, s->word_ends.at, s->kept.at, s->emissions};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
    free(s);
}
