/* The cheapest path through an automaton (Viterbi), without pruning. */
#include <math.h>
#include <stdlib.h>

#include "kernels.h"

int sb_best_path(const int32_t *edges, const float *edge_costs, int64_t edge_count, int64_t states,
                 const float *costs, int64_t frames, int64_t classes, int32_t *path,
                 double *total) {
    const int32_t *from = edges, *to = edges + edge_count, *label = to + edge_count;
    double *totals = malloc(2 * states * sizeof(double));
    int32_t *arrivals = malloc((frames * states + 1) * sizeof(int32_t));
    if (!totals || !arrivals) {
        free(totals), free(arrivals);
        return -1;
    }
    double *now = totals, *next = totals + states;
    for (int64_t state = 0; state < states; state++) now[state] = state ? INFINITY : 0;

    for (int64_t t = 0; t < frames; t++) {
        for (int64_t state = 0; state < states; state++) next[state] = INFINITY;
        for (int64_t e = 0; e < edge_count; e++) {
            double cost = now[from[e]] + edge_costs[e] + costs[t * classes + label[e]];
            if (cost < next[to[e]]) next[to[e]] = cost, arrivals[t * states + to[e]] = (int32_t)e;
        }
        double *swap = now;
        now = next, next = swap;
    }
    *total = now[states - 1];
    for (int64_t t = frames - 1, state = states - 1; t >= 0 && *total < INFINITY; t--) {
        path[t] = arrivals[t * states + state];
        state = from[path[t]];
    }
    free(totals), free(arrivals);
    return 0;
}
