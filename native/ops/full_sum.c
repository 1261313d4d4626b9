/* Forward-backward over an automaton. It works on logarithms in double precision: rescaled
 * probabilities underflow when the paths that end well are unlikely ones at first. */
#include <math.h>
#include <stdlib.h>

#include "kernels.h"

/* A term this far below another does not change a double. */
#define NEGLIGIBLE 40.0
#define MAX_GAP 20
#define STEPS 64 /* of the table, for a gap of one */

/* For each gap, log(1 + exp(-gap)) and the lesser term's share, which is minus its slope. */
static struct {
    double excess, share;
} by_gap[MAX_GAP * STEPS + 1];

__attribute__((constructor)) static void fill_table(void) {
    for (int step = 0; step <= MAX_GAP * STEPS; step++) {
        const double ratio = exp(-(double)step / STEPS);
        by_gap[step].excess = log1p(ratio), by_gap[step].share = ratio / (1 + ratio);
    }
}

/* A Taylor series from the nearest step is exact to 1e-8, and far quicker than log1p and exp. */
static inline double log_add(double a, double b) {
    const double high = a > b ? a : b, low = a > b ? b : a, gap = high - low;
    if (!(gap < MAX_GAP)) return isnan(low) ? low : high;
    const int step = (int)(gap * STEPS + 0.5);
    const double rest = gap - (double)step / STEPS, share = by_gap[step].share;
    return high + by_gap[step].excess + rest * share * (0.5 * rest * (1 - share) - 1);
}

int sb_full_sum(const int32_t *edges, const float *costs, int64_t edge_count, int64_t states,
                const float *scores, int64_t frames, int64_t classes, float *occupancies,
                double *loss) {
    const int32_t *from = edges, *to = edges + edge_count, *label = to + edge_count;
    double *forward = malloc((frames + 3) * states * sizeof(double));
    if (!forward) return -1;
    for (int64_t i = 0; i < (frames + 3) * states; i++) forward[i] = -INFINITY;

    forward[0] = 0;
    for (int64_t t = 0; t < frames; t++) {
        double *now = forward + t * states, *next = now + states;
        for (int64_t e = 0; e < edge_count; e++)
            next[to[e]] =
                log_add(next[to[e]], now[from[e]] + scores[t * classes + label[e]] - costs[e]);
    }
    double total = forward[(frames + 1) * states - 1];
    *loss = -total;

    double *later = forward + (frames + 1) * states, *backward = later + states;
    later[states - 1] = 0;
    for (int64_t t = frames - 1; t >= 0 && isfinite(total); t--) {
        for (int64_t state = 0; state < states; state++) backward[state] = -INFINITY;
        for (int64_t e = 0; e < edge_count; e++) {
            double rest = later[to[e]] + scores[t * classes + label[e]] - costs[e];
            double log_share = forward[t * states + from[e]] + rest - total;
            /* An edge that no likely path takes adds nothing to any likely path either. */
            if (log_share < -NEGLIGIBLE) continue;
            backward[from[e]] = log_add(backward[from[e]], rest);
            occupancies[t * classes + label[e]] += (float)exp(log_share);
        }
        double *swap = later;
        later = backward, backward = swap;
    }
    free(forward);
    return 0;
}
