/* Makes the network of network.h from a lexicon and n-grams. */
#include <math.h>

#include "search/containers.h"
#include "search/network.h"

#define COST_OF_LOG10 (-2.302585092994046)
#define TOKEN_BITS 25
/* Far below SB_LOG_ZERO, so that a grammar can forbid what an ARPA file only makes unlikely. */
#define MIN_LOG10 (-1e4f)

typedef struct {
    int32_t word, length, token_count, classes[];
} record;

/* An n-gram, or the prefix of one that the model does not list. Gram 0 is the empty one. */
typedef struct {
    int32_t prefix;
    unsigned token : TOKEN_BITS, order : 6, is_continued : 1; /* Grams take most of the memory. */
    float cost, backoff_cost;
    int32_t suffix; /* the longest proper one that is a gram */
    int32_t state;
} gram;

typedef struct {
    int32_t node, depth;
} pending;

typedef struct {
    jmp_buf escape;
    int status;
    network_header header, *network;
    int64_t tokens;
    ARRAY(const record *) records;
    ARRAY(const record *) spoken; /* by entry; NULL for those that are only tokens */
    ARRAY(tree_entry) entries;
    ARRAY(int32_t) entry_tokens;
    int32_t *token_entries; /* how many entries have each token */
    ARRAY(tree_node) nodes;
    ARRAY(pending) stack;
    ARRAY(gram) grams;
    int32_t *table; /* grams by prefix and token; it holds no keys, to halve the peak of memory */
    int64_t table_size;
    ARRAY(lm_state) states;
    int32_t *token_starts, *grams_by_token;
} compiler;

static void require(compiler *c, int condition) {
    if (!condition) longjmp(c->escape, c->status = SB_MALFORMED);
}

static int by_pronunciation(const void *left, const void *right) {
    const record *a = *(const record **)left, *b = *(const record **)right;
    if (!a->token_count != !b->token_count) return a->token_count ? -1 : 1;
    for (int i = 0; i < a->length && i < b->length; i++)
        if (a->classes[i] != b->classes[i]) return a->classes[i] - b->classes[i];
    return a->length != b->length ? a->length - b->length : (a > b) - (a < b);
}

static void add_entry(compiler *c, const record *spoken, int32_t token) {
    *EXTEND(c->escape, c->spoken, 1) = spoken;
    *EXTEND(c->escape, c->entries, 1) = (tree_entry){.word = spoken ? spoken->word : -1};
    if (token < 0) return;
    *EXTEND(c->escape, c->entry_tokens, 1) = token;
    c->token_entries[token]++;
}

static void number_entries(compiler *c, const sb_lexicon *lexicon) {
    const int32_t *at = lexicon->entries, *end = at + lexicon->bytes / sizeof *at;
    while (at < end) {
        const record *r = (const record *)at;
        require(c, end - at > 3 && r->length > 0 && r->token_count >= 0);
        require(c, end - at >= 3LL + r->length + r->token_count);
        require(c, r->word >= -1 && r->word < lexicon->words);
        for (int i = 0; i < r->length + r->token_count; i++)
            require(c, (uint32_t)r->classes[i] < (i < r->length ? lexicon->classes : c->tokens));
        *EXTEND(c->escape, c->records, 1) = r;
        at += 3 + r->length + r->token_count;
    }
    require(c, c->records.count > 0);
    const record **records = c->records.at;
    qsort(records, c->records.count, sizeof *records, by_pronunciation);
    c->token_entries = zeroed(c->escape, c->tokens, sizeof(int32_t));
    int32_t words = 0;
    for (; words < c->records.count && records[words]->token_count; words++)
        add_entry(c, records[words], records[words]->classes[records[words]->length]);
    c->header.sentence_end = words;
    add_entry(c, NULL, SB_SENTENCE_END);
    for (int32_t word = 0; word < words; word++)
        for (int32_t i = 1, last = word; i < records[word]->token_count; i++) {
            last = c->entries.at[last].then = c->entries.count;
            add_entry(c, NULL, records[word]->classes[records[word]->length + i]);
        }
    c->header.first_pause = c->entries.count;
    for (int32_t pause = words; pause < c->records.count; pause++) add_entry(c, records[pause], -1);
}

/* Adds a node for each class that the entries of a range have at this depth. */
static int32_t add_children(compiler *c, int32_t first, int32_t end, int32_t depth) {
    int32_t children = 0;
    for (; first < end; children++) {
        tree_node node = {.label = c->spoken.at[first]->classes[depth], .first_entry = first};
        for (; first < end && c->spoken.at[first]->classes[depth] == node.label; first++)
            node.endings += c->spoken.at[first]->length == depth + 1;
        node.end_entry = first;
        *EXTEND(c->escape, c->stack, 1) = (pending){c->nodes.count, depth + 1};
        *EXTEND(c->escape, c->nodes, 1) = node;
    }
    return children;
}

/* Depth first, so that the nodes of a word lie close together. */
static void grow_tree(compiler *c) {
    network_header *h = &c->header;
    *EXTEND(c->escape, c->nodes, 1) = (tree_node){.end_entry = h->sentence_end, .first_child = 1};
    h->word_branches = add_children(c, 0, h->sentence_end, 0);
    add_children(c, h->first_pause, c->entries.count, 0);
    c->nodes.at[0].children = c->nodes.count - 1;
    while (c->stack.count) {
        pending next = c->stack.at[--c->stack.count];
        tree_node node = c->nodes.at[next.node];
        node.first_child = c->nodes.count;
        node.children = add_children(c, node.first_entry + node.endings, node.end_entry, next.depth);
        c->nodes.at[next.node] = node;
    }
}

static int32_t *gram_slot(compiler *c, int32_t prefix, int32_t token) {
    for (uint64_t i = mixed(pair(prefix, token));; i++) {
        int32_t *slot = &c->table[i & (c->table_size - 1)];
        if (!*slot || (c->grams.at[*slot].prefix == prefix && c->grams.at[*slot].token == token))
            return slot;
    }
}

static void size_table(compiler *c, int64_t grams) {
    if (3 * grams < 2 * c->table_size) return;
    for (c->table_size = 64; 3 * grams >= 2 * c->table_size;) c->table_size *= 2;
    free(c->table);
    c->table = NULL;
    c->table = zeroed(c->escape, c->table_size, sizeof *c->table);
    for (int32_t g = 1; g < c->grams.count; g++)
        *gram_slot(c, c->grams.at[g].prefix, c->grams.at[g].token) = g;
}

/* A new gram's cost is NaN until it is known. */
static int32_t gram_of(compiler *c, int32_t prefix, int32_t token) {
    size_table(c, c->grams.count);
    int32_t *slot = gram_slot(c, prefix, token);
    if (*slot) return *slot;
    c->grams.at[prefix].is_continued = 1;
    gram added = {prefix, token, .cost = NAN, .order = c->grams.at[prefix].order + 1};
    *EXTEND(c->escape, c->grams, 1) = added;
    return *slot = c->grams.count - 1;
}

/* Takes the n-grams that the lexicon can say. */
static void collect_grams(compiler *c, const sb_ngrams *model) {
    int64_t listed = 1;
    for (int n = 0; n < model->order; n++) listed += model->counts[n];
    RESERVE(c->escape, c->grams, listed);
    *EXTEND(c->escape, c->grams, 1) = (gram){0};
    size_table(c, listed);
    for (int32_t token = 0; token < c->tokens; token++)
        if (token == SB_SENTENCE_BEGIN || c->token_entries[token]) gram_of(c, 0, token);
    for (int n = 1; n <= model->order; n++) {
        const int32_t *row = model->rows[n - 1], *last = NULL;
        int32_t path[SB_MAX_ORDER + 1] = {0}; /* the grams of the last usable row's prefixes */
        for (int64_t left = model->counts[n - 1]; left; left--, row += n + 2) {
            int usable = 1;
            for (int i = 0; i < n; i++) {
                require(c, row[i] >= 0 && row[i] < c->tokens);
                usable &= c->token_entries[row[i]] || (!i && row[i] == SB_SENTENCE_BEGIN);
            }
            if (!usable) continue;
            int same = 0;
            while (last && same < n && last[same] == row[same]) same++;
            for (int i = same; i < n; i++) path[i + 1] = gram_of(c, path[i], row[i]);
            last = row;
            int32_t g = path[n];
            float logs[2];
            memcpy(logs, row + n, sizeof logs);
            float cost = COST_OF_LOG10 * fmaxf(logs[0], MIN_LOG10);
            if (cost >= c->grams.at[g].cost) continue; /* It stands twice. */
            c->grams.at[g].cost = cost;
            if (n < model->order)
                c->grams.at[g].backoff_cost = COST_OF_LOG10 * fmaxf(logs[1], MIN_LOG10);
        }
    }
}

/* Finds a gram's suffix, and by it the cost of a gram that is only a prefix. */
static void link_suffix(compiler *c, gram *g) {
    float backoff_cost = 0;
    for (int32_t history = g->prefix; history && !g->suffix;) {
        backoff_cost += c->grams.at[history].backoff_cost;
        history = c->grams.at[history].suffix;
        g->suffix = *gram_slot(c, history, g->token);
    }
    if (isnan(g->cost))
        g->cost = g->prefix ? backoff_cost + c->grams.at[g->suffix].cost : COST_OF_LOG10 * SB_LOG_ZERO;
}

/* A history that nothing continues always backs off. It is no state: its back-off is paid on the
 * way in, and more hypotheses recombine. Returns that payment. */
static float entry_cost(const compiler *c, int32_t g) {
    float cost = 0;
    for (; g && !c->grams.at[g].is_continued; g = c->grams.at[g].suffix)
        cost += c->grams.at[g].backoff_cost;
    return cost;
}

static void number_states(compiler *c, int order) {
    gram *grams = c->grams.at;
    *EXTEND(c->escape, c->states, 1) = (lm_state){0};
    for (int n = 1; n <= order; n++)
        for (gram *g = grams + 1; g < grams + c->grams.count; g++) {
            if (g->order != n) continue;
            link_suffix(c, g);
            g->state = grams[g->suffix].state;
            if (!g->is_continued) continue;
            *EXTEND(c->escape, c->states, 1) = (lm_state){
                .shorter = g->state, .backoff_cost = g->backoff_cost + entry_cost(c, g->suffix)};
            g->state = c->states.count - 1;
        }
    int32_t begin = *gram_slot(c, 0, SB_SENTENCE_BEGIN);
    c->header.start_state = grams[begin].state;
    c->header.start_cost = entry_cost(c, begin);
    free(c->table);
    c->table = NULL;
}

/* Leaves each state's `first_arc` at the end of its arcs, from where `fill_arcs` moves it back. */
static void count_arcs(compiler *c) {
    const gram *grams = c->grams.at;
    *EXTEND(c->escape, c->states, 1) = (lm_state){0};
    c->token_starts = zeroed(c->escape, c->tokens + 1, sizeof(int32_t));
    c->grams_by_token = zeroed(c->escape, c->grams.count, sizeof(int32_t));
    int64_t arcs = 0;
    for (const gram *g = grams + 1; g < grams + c->grams.count; g++) {
        c->states.at[grams[g->prefix].state].first_arc += c->token_entries[g->token];
        arcs += c->token_entries[g->token];
        c->token_starts[g->token]++;
    }
    if (arcs >= INT32_MAX / 3) longjmp(c->escape, SB_NO_MEMORY);
    c->header.arcs = arcs;
    for (int64_t s = 1; s < c->states.count; s++)
        c->states.at[s].first_arc += c->states.at[s - 1].first_arc;
    for (int64_t token = 1; token <= c->tokens; token++)
        c->token_starts[token] += c->token_starts[token - 1];
    for (int32_t g = c->grams.count - 1; g; g--)
        c->grams_by_token[--c->token_starts[grams[g].token]] = g;
}

/* Going through the entries in order sorts every state's arcs. */
static void fill_arcs(compiler *c, const network_arrays *a) {
    for (int32_t entry = c->header.first_pause - 1; entry >= 0; entry--) {
        int32_t token = c->entry_tokens.at[entry];
        for (int32_t i = c->token_starts[token]; i < c->token_starts[token + 1]; i++) {
            int32_t number = c->grams_by_token[i];
            const gram *g = &c->grams.at[number];
            int32_t arc = --a->states[c->grams.at[g->prefix].state].first_arc;
            a->arc_entries[arc] = entry;
            a->arc_targets[arc] = g->state;
            a->arc_costs[arc] = g->cost;
            if (entry != c->header.sentence_end) a->arc_costs[arc] += entry_cost(c, number);
        }
    }
}

static void set_unigram_costs(const network_header *h, const network_arrays *a) {
    for (tree_node *node = a->nodes + h->nodes - 1; node > a->nodes; node--) {
        if (node->first_entry >= h->first_pause) continue;
        float min_cost = INFINITY;
        for (int i = 0; i < node->endings; i++)
            min_cost = fminf(min_cost, a->arc_costs[node->first_entry + i]);
        for (int i = 0; i < node->children; i++)
            min_cost = fminf(min_cost, a->nodes[node->first_child + i].unigram_cost);
        node->unigram_cost = min_cost;
    }
}

static void compile(compiler *c, const sb_lexicon *lexicon, const sb_ngrams *model,
                    void (*release_rows)(void)) {
    for (int64_t i = 0; i < model->vocabulary_bytes; i++) c->tokens += model->vocabulary[i] == '\n';
    require(c, c->tokens > SB_SENTENCE_END && c->tokens <= 1 << TOKEN_BITS);
    require(c, model->order > 0 && model->order <= SB_MAX_ORDER);
    require(c, lexicon->blank >= -1 && lexicon->blank < lexicon->classes);
    number_entries(c, lexicon);
    grow_tree(c);
    collect_grams(c, model);
    release_rows();
    number_states(c, model->order);
    count_arcs(c);

    network_header *h = &c->header;
    h->nodes = c->nodes.count;
    h->entries = c->entries.count;
    h->states = c->states.count - 1;
    h->blank = lexicon->blank;
    h->head = (sb_network){NETWORK_VERSION, network_bytes(h), lexicon->classes, lexicon->words};
    c->network = zeroed(c->escape, h->head.bytes, 1);
    *c->network = *h;
    network_arrays a = arrays_of(c->network);
    memcpy(a.nodes, c->nodes.at, c->nodes.count * sizeof *a.nodes);
    memcpy(a.entries, c->entries.at, c->entries.count * sizeof *a.entries);
    memcpy(a.states, c->states.at, c->states.count * sizeof *a.states);
    free(c->states.at);
    c->states.at = NULL;
    fill_arcs(c, &a);
    set_unigram_costs(h, &a);
}

int64_t sb_compile_network(const sb_lexicon *lexicon, const sb_ngrams *model, void **network,
                           void (*release_rows)(void)) {
    compiler *c = calloc(1, sizeof *c);
    if (!c) return SB_NO_MEMORY;
    c->status = SB_NO_MEMORY;
    if (!setjmp(c->escape)) compile(c, lexicon, model, release_rows);
    *network = c->network;
    int64_t result = c->network ? c->header.head.bytes : c->status;
    void *owned[] = {c->records.at,    c->spoken.at, c->entries.at,   c->entry_tokens.at,
                     c->token_entries, c->nodes.at,  c->stack.at,     c->grams.at,
                     c->table,         c->states.at, c->token_starts, c->grams_by_token};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
    free(c);
    return result;
}

void sb_free_network(void *network) { free(network); }

int sb_is_network(const sb_network *network, int64_t bytes) {
    const network_header *h = (const network_header *)network;
    return bytes >= (int64_t)sizeof *h && network->version == NETWORK_VERSION && h->nodes > 1 &&
           h->entries > 0 && h->states > 0 && h->arcs > 0 && h->arcs < INT32_MAX / 3 &&
           network->bytes == network_bytes(h) && network->bytes <= bytes && network->classes > 0 &&
           network->classes < INT32_MAX && h->blank >= -1 && h->blank < network->classes &&
           h->sentence_end >= 0 && h->sentence_end < h->first_pause &&
           h->first_pause <= h->entries && h->first_pause <= h->arcs && h->word_branches >= 0 &&
           h->word_branches <= arrays_of(h).nodes->children && h->start_state >= 0 &&
           h->start_state < h->states;
}
