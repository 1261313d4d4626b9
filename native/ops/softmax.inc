/* Log-softmax, fused with the sign and the prior that turn it into RASR's costs. */
#pragma once
#include "isa/vector.inc"

static int64_t log_softmax(float *values, int64_t count, int64_t classes, float sign,
                           const float *offset) {
    for (int64_t row = 0; row < count; row++) {
        float *x = values + row * classes;
        floats high = splat(x[0]), sum = {0}, nan_if_not_finite = {0};
        for (int64_t j = 0; j < classes; j += LANES) {
            floats some = load_some(x + j, classes - j, x[0]);
            high = at_least(high, some), nan_if_not_finite += some * 0;
        }
        if (isnan(lane_sum(nan_if_not_finite))) return row;
        float largest = lane_max(high);
        for (int64_t j = 0; j < classes; j += LANES)
            sum += exponential(load_some(x + j, classes - j, -INFINITY) - largest);
        float log_sum = logf(lane_sum(sum));
        for (int64_t j = 0; j < classes; j += LANES) {
            floats normalised = load_some(x + j, classes - j, 0) - largest - log_sum;
            store_some(x + j, classes - j, sign * normalised + load_some(offset + j, classes - j, 0));
        }
    }
    return -1;
}
