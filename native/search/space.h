/* The search space: the tree composed with the language model, as far as a search has needed it.
 *
 * A place is a tree node with a model state, and that state is as short as it can be without changing
 * any cost, so that hypotheses recombine early. Where a state has no n-gram for any word below the
 * node, it has backed off. Where only one word is left, that word is paid and the state is the one
 * after it. Costs here are scaled.
 *
 * Only this part reads the compiled network, and it checks every number that it takes from there. */
#ifndef SPRINT_BRIDGE_SPACE_H
#define SPRINT_BRIDGE_SPACE_H

#include "search/containers.h"
#include "search/network.h"

/* To a child, or for an ending to the root. */
typedef struct {
    float cost; /* from the word's start or the last payment, with the target's look-ahead */
    int32_t label;
    int32_t target; /* 0 until a hypothesis has gone there */
    int32_t state;
    float look_ahead;
} step;

typedef struct {
    int32_t label;
    float look_ahead;           /* the part of a hypothesis's cost that is only an estimate */
    int32_t first_step;         /* 0 until it is expanded; the endings come before the children */
    int32_t endings, children;
    int32_t slots[2];           /* where its hypotheses may be: in its label, and in a blank after it */
    int32_t state, node;
} place;

typedef struct {
    jmp_buf *escape;
    int is_damaged;
    const network_header *header;
    network_arrays network;
    float scale;
    ARRAY(place) places;
    ARRAY(step) steps;
    map known;
} space;

/* Forgets all places, or makes ready for the first. */
void sb_clear_space(space *s);
int32_t sb_place(space *s, int32_t state, int32_t node);
void sb_expand_place(space *s, int32_t number);
/* Sets and returns the target of a place's step. */
int32_t sb_take_step(space *s, int32_t number, int32_t step_index);
/* Returns an entry's cost after a state, which it moves on. */
float sb_entry_cost(space *s, int32_t *state, int32_t entry);
/* Returns the word of a place's ending, and adds what its further tokens cost and where they lead. */
int32_t sb_end_word(space *s, int32_t number, int32_t ending, float *cost, int32_t *root);

#endif
