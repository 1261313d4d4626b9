/* Composes the tree with the language model on demand, with look-ahead of the model's full order. */
#include "search/space.h"

#include <math.h>

static inline void require(space *s, int condition) {
    if (LIKELY(condition)) return;
    s->is_damaged = 1;
    longjmp(*s->escape, SB_MALFORMED);
}

static inline int within(int64_t first, int64_t end, int64_t size) {
    return first >= 0 && first <= end && end <= size;
}

static inline const tree_node *node_at(space *s, int32_t number) {
    const tree_node *node = &s->network.nodes[number];
    require(s, (uint32_t)node->label < s->header->head.classes &&
                   within(node->first_entry, node->end_entry, s->header->entries) &&
                   within(0, node->endings, node->end_entry - node->first_entry) &&
                   within(node->first_child, (int64_t)node->first_child + node->children,
                          s->header->nodes) &&
                   node->first_child > number);
    return node;
}

static inline const lm_state *state_at(space *s, int32_t number) {
    require(s, number > 0 && number < s->header->states);
    const lm_state *state = &s->network.states[number];
    require(s, within(state->first_arc, state[1].first_arc, s->header->arcs) &&
                   state->shorter < number);
    return state;
}

/* Returns the state's first arc for this entry or a later one. */
static inline int32_t find_arc(const space *s, const lm_state *state, int32_t entry) {
    const int32_t *first = s->network.arc_entries + state->first_arc;
    int32_t count = state[1].first_arc - state->first_arc;
    for (; count > 1; count -= count / 2) first += first[count / 2 - 1] < entry ? count / 2 : 0;
    return first - s->network.arc_entries + (count && *first < entry);
}

static inline int is_pause(const space *s, const tree_node *node) {
    return node->first_entry >= s->header->first_pause;
}

/* Whether nothing below this node, which is not the root, is left to pay. */
static inline int is_paid(const space *s, const tree_node *node) {
    return node->end_entry - node->first_entry == 1 || is_pause(s, node);
}

static inline int is_chain(const tree_node *node) { return node->children == 1 && !node->endings; }

void sb_clear_space(space *s) {
    s->places.count = s->steps.count = 0;
    *EXTEND(*s->escape, s->places, 1) = (place){0};
    *EXTEND(*s->escape, s->steps, 1) = (step){0};
    map_clear(&s->known);
}

static inline int32_t add_place(space *s, int32_t state, int32_t number) {
    const tree_node *node = node_at(s, number);
    if (UNLIKELY(s->places.count >= INT32_MAX / 8)) longjmp(*s->escape, SB_NO_MEMORY);
    *EXTEND(*s->escape, s->places, 1) = (place){.label = node->label, .endings = node->endings,
                                                .children = node->children, .state = state,
                                                .node = number};
    return s->places.count - 1;
}

int32_t sb_place(space *s, int32_t state, int32_t node) {
    int32_t *known = map_value(*s->escape, &s->known, pair(state, node));
    if (!*known) *known = add_place(s, state, node);
    return *known;
}

static inline step paying(const space *s, int32_t label, int32_t arc) {
    return (step){.cost = s->scale * s->network.arc_costs[arc], .label = label,
                  .state = s->network.arc_targets[arc]};
}

static void set_unigram_steps(space *s, const tree_node *node, step *steps) {
    require(s, node->end_entry <= s->header->first_pause);
    for (int32_t i = 0; i < node->endings; i++) *steps++ = paying(s, 0, node->first_entry + i);
    for (int32_t i = 0; i < node->children; i++) {
        const tree_node *child = node_at(s, node->first_child + i);
        float cost = s->scale * child->unigram_cost;
        if (is_pause(s, child)) steps[i] = (step){.label = child->label};
        else if (is_paid(s, child)) steps[i] = paying(s, child->label, child->first_entry);
        else steps[i] = (step){.cost = cost, .label = child->label, .look_ahead = cost};
    }
}

/* Changes the steps of the shorter state wherever this one has n-grams of its own. */
static void set_ngram_steps(space *s, const tree_node *node, int32_t number, step *steps) {
    const lm_state *state = &s->network.states[number];
    const int32_t *entries = s->network.arc_entries;
    const tree_node *children = &s->network.nodes[node->first_child];
    int32_t arc = find_arc(s, state, node->first_entry), end = state[1].first_arc;
    for (; arc < end && entries[arc] < node->first_entry + node->endings; arc++) {
        require(s, entries[arc] >= node->first_entry);
        steps[entries[arc] - node->first_entry] = paying(s, 0, arc);
    }
    steps += node->endings;
    for (int32_t i = 0; i < node->children && arc < end && entries[arc] < node->end_entry; i++) {
        int32_t end_entry = children[i].end_entry;
        if (entries[arc] >= end_entry) continue;
        if (is_paid(s, &children[i])) {
            steps[i] = paying(s, steps[i].label, arc++);
            continue;
        }
        float min_cost = INFINITY;
        for (; arc < end && entries[arc] < end_entry; arc++)
            min_cost = s->network.arc_costs[arc] < min_cost ? s->network.arc_costs[arc] : min_cost;
        min_cost = s->scale * min_cost < steps[i].cost ? s->scale * min_cost : steps[i].cost;
        steps[i] = (step){min_cost, steps[i].label, .state = number, .look_ahead = min_cost};
    }
}

static void expand(space *s, int32_t number, int depth) {
    place p = s->places.at[number];
    const tree_node *node = &s->network.nodes[p.node];
    int32_t count = p.endings + p.children, shorter = 0;
    int is_free = p.node && (is_chain(node) || is_paid(s, node));
    if (!is_free && p.state) {
        require(s, depth < SB_MAX_ORDER);
        shorter = sb_place(s, state_at(s, p.state)->shorter, p.node);
        if (!s->places.at[shorter].first_step) expand(s, shorter, depth + 1);
    }
    s->places.at[number].first_step = s->steps.count;
    step *steps = EXTEND(*s->escape, s->steps, count);
    if (is_free) {
        for (int32_t i = 0; i < count; i++) {
            int32_t label = i < p.endings ? 0 : node_at(s, node->first_child + i - p.endings)->label;
            steps[i] = (step){p.look_ahead, label, .state = p.state, .look_ahead = p.look_ahead};
        }
    } else if (!p.state) {
        set_unigram_steps(s, node, steps);
    } else {
        float backoff_cost = s->scale * s->network.states[p.state].backoff_cost;
        memcpy(steps, &s->steps.at[s->places.at[shorter].first_step], count * sizeof *steps);
        for (int32_t i = 0; i < count; i++) steps[i].cost += backoff_cost;
        set_ngram_steps(s, node, p.state, steps);
        for (int32_t i = p.node ? count : s->header->word_branches; i < count; i++)
            steps[i] = (step){.label = steps[i].label, .state = p.state};
    }
}

void sb_expand_place(space *s, int32_t number) { expand(s, number, 0); }

int32_t sb_take_step(space *s, int32_t number, int32_t step_index) {
    place p = s->places.at[number];
    step *taken = &s->steps.at[p.first_step + step_index];
    if (step_index < p.endings) return taken->target = sb_place(s, taken->state, 0);
    const tree_node *node = &s->network.nodes[p.node];
    int32_t child = node->first_child + step_index - p.endings;
    /* Most places can only be reached from one other, and need not be found by their key. */
    int is_private = p.node && (is_paid(s, node) ||
                                (is_chain(node) && is_chain(&s->network.nodes[child])));
    taken->target = is_private ? add_place(s, taken->state, child) : sb_place(s, taken->state, child);
    s->places.at[taken->target].look_ahead = taken->look_ahead;
    return taken->target;
}

float sb_entry_cost(space *s, int32_t *number, int32_t entry) {
    require(s, entry >= 0 && entry < s->header->first_pause);
    float cost = 0;
    int32_t arc = entry;
    while (*number) {
        const lm_state *state = state_at(s, *number);
        int32_t found = find_arc(s, state, entry);
        if (found < state[1].first_arc && s->network.arc_entries[found] == entry) {
            arc = found;
            break;
        }
        cost += state->backoff_cost;
        *number = state->shorter;
    }
    *number = s->network.arc_targets[arc];
    return s->scale * (cost + s->network.arc_costs[arc]);
}

int32_t sb_end_word(space *s, int32_t number, int32_t ending, float *cost, int32_t *root) {
    const place *p = &s->places.at[number];
    int32_t entry = s->network.nodes[p->node].first_entry + ending;
    int32_t word = s->network.entries[entry].word;
    require(s, word >= -1 && word < s->header->head.words);
    step taken = s->steps.at[p->first_step + ending];
    if (LIKELY(!s->network.entries[entry].then)) {
        *root = taken.target ? taken.target : sb_take_step(s, number, ending);
        return word;
    }
    for (int32_t next; (next = s->network.entries[entry].then); entry = next) {
        require(s, next > entry);
        *cost += sb_entry_cost(s, &taken.state, next);
    }
    *root = sb_place(s, taken.state, 0);
    return word;
}

void sb_unigram_costs(const sb_network *network, float *costs) {
    const network_header *header = (const network_header *)network;
    network_arrays a = arrays_of(header);
    for (int32_t entry = 0; entry < header->sentence_end; entry++) {
        int32_t word = a.entries[entry].word;
        if (word >= 0 && word < network->words) costs[word] = fminf(costs[word], a.arc_costs[entry]);
    }
}
