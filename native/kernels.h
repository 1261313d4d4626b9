/* CPU kernels on plain buffers. They keep no state outside their arguments, so callers may run any
 * number of them at once. Arrays are row-major float32 unless a comment says otherwise.
 * Functions that return int return 0, or -1 if memory ran out. */
#ifndef SPRINT_BRIDGE_KERNELS_H
#define SPRINT_BRIDGE_KERNELS_H

#include <stdint.h>

enum sb_isa { SB_PORTABLE, SB_AVX2, SB_AVX512, SB_AVX512_VNNI, SB_NEON, SB_NEON_DOT };

/* SB_FLOAT16 is block floating point: 16-bit integers that share one scale a column. It rounds
 * about as finely as IEEE half precision, and multiplies twice as fast as floats do.
 * SB_INT8_ROTATED rounds more finely than SB_INT8, above all where some inputs are outliers, but
 * spends more on each input row. LSTMs do not take it. */
enum sb_precision { SB_FLOAT32, SB_FLOAT16, SB_INT8, SB_INT8_ROTATED };

/* A weight matrix [rows, columns], packed for one instruction set. It is cut into panels of a
 * few vectors' width; each panel is contiguous and ends with its columns' scales and sums.
 * `data` is 64-byte aligned and holds sb_packed_bytes() bytes. */
typedef struct {
    int32_t isa, precision;
    int64_t rows, columns;
    void *data;
} sb_matrix;

/* Element (i, j) is data[i * row_stride + j * column_stride], which also serves a transpose. */
typedef struct {
    const float *data;
    int64_t row_stride, column_stride;
} sb_view;

/* SB_ROUGH_GELU is within 3e-4 of SB_GELU, for results that are rounded to 8 bits anyway. */
enum sb_activation { SB_IDENTITY, SB_RELU, SB_SIGMOID, SB_TANH, SB_SWISH, SB_GELU, SB_ROUGH_GELU };

/* Makes an operation's result x into scale * activation(x + bias) + residual. The bias has a value
 * a column, the residual has the result's shape, and either may be NULL. */
typedef struct {
    const float *bias;
    int32_t activation;
    float scale;
    const float *residual;
} sb_epilogue;

/* Threads that share the work of one caller's kernels, and wait between them. The caller is one
 * of them, and the others start when first needed. NULL is a pool too: the caller alone. */
typedef struct sb_pool sb_pool;

sb_pool *sb_open_pool(int32_t threads);
void sb_close_pool(sb_pool *pool);

int sb_supports(int32_t isa);
int64_t sb_packed_bytes(const sb_matrix *matrix);
int sb_pack(const sb_matrix *matrix, const sb_view *weights);

/* out [count, columns] = input [count, rows] * matrix. */
int sb_multiply(sb_pool *pool, const sb_matrix *matrix, const float *input, int64_t count,
                const sb_epilogue *epilogue, float *out);

/* A window takes `count` positions along an axis of `length`. At position p, its tap i of `size`
 * is on p * stride - before + i * dilation. What lies outside the axis is padding. */
typedef struct {
    int64_t length, count, size, stride, dilation, before;
} sb_axis;

/* Slides over an input [rows.length, columns.length, channels]. Outputs are
 * [rows.count, columns.count, outputs]. */
typedef struct {
    sb_axis rows, columns;
    int64_t channels;
} sb_window;

enum sb_pooling { SB_MAX, SB_MEAN };

/* The filter is [rows.size * columns.size * channels, outputs]. Padding is zero. */
int sb_convolve(sb_pool *pool, const sb_matrix *filter, const sb_window *window,
                const float *input, const sb_epilogue *epilogue, float *out);

/* Each channel has its own filter and output: `filter` is [rows.size, columns.size, channels]. */
int sb_convolve_depthwise(int32_t isa, sb_pool *pool, const float *filter, const sb_window *window,
                          const float *input, const sb_epilogue *epilogue, float *out);

/* Padding does not count. */
int sb_pool_window(int32_t isa, sb_pool *pool, int32_t pooling, const sb_window *window,
                   const float *input, float *out);

/* out [count, columns] = input * gain, with gain [columns] or NULL. */
int sb_scale(int32_t isa, sb_pool *pool, const float *input, int64_t count, int64_t columns,
             const float *gain, const sb_epilogue *epilogue, float *out);

/* The same, after each row has become (x - mean) / sqrt(variance + epsilon). */
int sb_layer_norm(int32_t isa, sb_pool *pool, const float *input, int64_t count, int64_t columns,
                  float epsilon, const float *gain, const sb_epilogue *epilogue, float *out);

/* A layer norm's constants. `gain` and `bias` have a value for each of the matrix's rows. */
typedef struct {
    float epsilon;
    const float *gain, *bias;
} sb_norm;

/* sb_layer_norm and then sb_multiply, without storing what lies between them. */
int sb_multiply_normalised(sb_pool *pool, const sb_matrix *matrix, const float *input,
                           int64_t count, const sb_norm *norm, const sb_epilogue *epilogue,
                           float *out);

/* out [count, columns] = activation(a) * gate_activation(b), where an input row is a | b. */
int sb_gate(int32_t isa, sb_pool *pool, const float *input, int64_t count, int64_t columns,
            int32_t activation, int32_t gate_activation, float *out);

/* In each head, out[t] is the mean of the values v[s], weighted by the softmax over s of
 *   q[t] . (k[s] + positions[clipping + clip(s - t, -clipping, clipping)]) / sqrt(key_dim).
 * Fillers are further keys and values after those of the frames. */
typedef struct {
    int64_t frames, fillers, heads, key_dim, value_dim, clipping;
    int64_t is_causal;      /* leaves out s > t */
    int64_t may_round;      /* to 16-bit integers, which leaves errors of about 1e-3 */
    float filler_weight;    /* the number of frames that each filler counts as */
    const float *input;     /* [frames + fillers, heads, q | k | v] */
    const float *positions; /* [2 * clipping + 1, key_dim], or NULL */
    float *out;             /* [frames, heads, value_dim] */
} sb_attention;

int sb_attend(int32_t isa, sb_pool *pool, const sb_attention *attention);

/* An LSTM of H units has a `kernel` [D, 4H], `recurrent` weights [H, 4H] and a `bias` [4H]. With
 * the gate blocks i, f, g, o of input * kernel + h * recurrent + bias:
 *   c = sigmoid(f) * c + sigmoid(i) * tanh(g),  h = sigmoid(o) * tanh(c). */

/* Maps `gates` [frames, 4H], which hold input * kernel + bias and are used up, to `hidden`
 * [frames, H]. `state` [2, H] is h and c, in and out, so that a segment can run block by block. */
int sb_lstm_steps(const sb_matrix *recurrent, float *gates, int64_t frames, float *state,
                  float *hidden, int64_t hidden_stride);

/* Maps one segment [frames, D], of column stride 1, to `hidden` [frames, H] from a zero state.
 * It is faster than sb_multiply and then sb_lstm_steps. Negative strides run it backwards.
 * `kernel` and `recurrent` share their instruction set and precision. */
int sb_lstm_segment(const sb_matrix *kernel, const sb_matrix *recurrent, const float *bias,
                    const sb_view *input, int64_t frames, float *hidden, int64_t hidden_stride);

typedef struct {
    int64_t reverse;
    const float *kernel, *recurrent, *bias;
    float *d_kernel, *d_recurrent, *d_bias;
} sb_lstm;

/* `count` LSTMs that read the same inputs. Their outputs, side by side, are the next layer's. */
typedef struct {
    int64_t inputs, units, count;
    const sb_lstm *lstms;
    float *tape; /* sb_tape_floats() */
} sb_layer;

/* Layers of LSTMs over a batch. Its N real frames are numbered step by step, and within a step
 * from the longest row to the shortest, so that padding costs nothing. The callers' inputs,
 * outputs and their gradients have a row at each of `places`; other rows are not touched. */
typedef struct {
    int32_t isa, threads;
    int64_t steps, depth;
    const int64_t *starts; /* [steps + 1], each step's first frame, and N */
    const int64_t *places; /* [N] */
    const sb_layer *layers;
} sb_stack;

int64_t sb_tape_floats(const sb_stack *stack, int64_t layer);

/* These run in this order, on the same tapes. The second gives the weights' gradients. */
int sb_stack_forward(const sb_stack *stack, const float *inputs, float *outputs);
int sb_stack_backward(const sb_stack *stack, const float *d_outputs);
int sb_stack_input_gradient(const sb_stack *stack, float *d_inputs);

/* In place on [count, classes]: x = sign * log_softmax(x) + offset, with offset [classes].
 * Returns the first row that is not finite, or -1. */
int64_t sb_log_softmax(int32_t isa, sb_pool *pool, float *values, int64_t count, int64_t classes,
                       float sign, const float *offset);

/* Sums over all paths of `frames` edges from state 0 to the last state. `edges` is int32
 * [3, edge_count] (from, to, label), `costs` [edge_count] are negative logarithms, and `scores`
 * [frames, classes] are logarithms. Gives the negative log of the sum, infinite without a path,
 * and adds each class's share of each frame to `occupancies` [frames, classes]. */
int sb_full_sum(const int32_t *edges, const float *costs, int64_t edge_count, int64_t states,
                const float *scores, int64_t frames, int64_t classes, float *occupancies,
                double *loss);

/* The cheapest path through such an automaton for `costs` [frames, classes]. Stores its cost in
 * `total`, and unless that is infinite, the edge that it takes at each frame in `path` [frames]. */
int sb_best_path(const int32_t *edges, const float *edge_costs, int64_t edge_count, int64_t states,
                 const float *costs, int64_t frames, int64_t classes, int32_t *path,
                 double *total);

#endif
