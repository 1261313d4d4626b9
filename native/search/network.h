/* The compiled prefix tree and language model.
 *
 * An entry is one pronunciation of a word. Entries are numbered in the tree's order, so those below
 * a node are a range, and the model's arcs are labelled with entries and sorted. The arcs of a state
 * that a node can still lead to are therefore a range too, and their cheapest is its look-ahead.
 *
 * After the words' entries come those that are only tokens (the sentence end, and a lemma's second
 * and later tokens), and last the pauses, which have no arcs. */
#ifndef SPRINT_BRIDGE_NETWORK_H
#define SPRINT_BRIDGE_NETWORK_H

#include "search/search.h"

/* "SBNET" and a number, which must rise with any change of layout or meaning. */
#define NETWORK_VERSION 0x000154454e4253

/* Node 0 is the root; its first `word_branches` children lead to words, the others to pauses. */
typedef struct {
    int32_t label;
    int32_t first_entry, end_entry, endings; /* the first `endings` entries end here */
    int32_t first_child, children;
    float unigram_cost; /* the least below this node */
} tree_node;

typedef struct {
    int32_t word;
    int32_t then; /* the entry of its next token, or 0 */
} tree_entry;

/* A history that some n-gram continues. State 0 is the empty one, whose arc i is entry i's. */
typedef struct {
    int32_t first_arc; /* the arcs end where the next state's begin */
    int32_t shorter;   /* the state to back off to, which has a lower number */
    float backoff_cost;
} lm_state;

/* The arrays follow in the order of `network_arrays`; `states` has one more item, as its end. */
typedef struct {
    sb_network head;
    int32_t nodes, entries, states, arcs;
    int32_t blank, word_branches, sentence_end, first_pause;
    int32_t start_state;
    float start_cost;
} network_header;

typedef struct {
    tree_node *nodes;
    tree_entry *entries;
    lm_state *states;
    int32_t *arc_entries, *arc_targets;
    float *arc_costs;
} network_arrays;

static inline int64_t network_bytes(const network_header *h) {
    return sizeof *h + h->nodes * sizeof(tree_node) + h->entries * sizeof(tree_entry) +
           (h->states + 1LL) * sizeof(lm_state) + h->arcs * 3 * sizeof(int32_t);
}

static inline network_arrays arrays_of(const network_header *h) {
    network_arrays a;
    a.nodes = (tree_node *)(h + 1);
    a.entries = (tree_entry *)(a.nodes + h->nodes);
    a.states = (lm_state *)(a.entries + h->entries);
    a.arc_entries = (int32_t *)(a.states + h->states + 1);
    a.arc_targets = a.arc_entries + h->arcs;
    a.arc_costs = (float *)(a.arc_targets + h->arcs);
    return a;
}

#endif
