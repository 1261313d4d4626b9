/* CPU kernels on plain buffers. They keep no state and leave no threads behind, so callers may
 * run any number of them at once. Arrays are row-major float32 unless a comment says otherwise.
 * Functions that return int return 0, or -1 if memory ran out. */
#ifndef SPRINT_BRIDGE_KERNELS_H
#define SPRINT_BRIDGE_KERNELS_H

#include <stdint.h>

enum sb_isa { SB_PORTABLE, SB_AVX2, SB_AVX512, SB_AVX512_VNNI };

/* SB_FLOAT16 is block floating point: 16-bit integers that share one scale a column. It rounds
 * about as finely as IEEE half precision, and multiplies twice as fast as floats do. */
enum sb_precision { SB_FLOAT32, SB_FLOAT16, SB_INT8 };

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

int sb_supports(int32_t isa);
int64_t sb_packed_bytes(const sb_matrix *matrix);
void sb_pack(const sb_matrix *matrix, const sb_view *weights);

/* out [count, columns] = input [count, rows] * matrix + bias. The bias may be NULL.
 * Any matrix but a float32 one needs a column stride of 1. */
int sb_multiply(const sb_matrix *matrix, const sb_view *input, int64_t count, const float *bias,
                float *out);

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

/* `count` LSTMs that read the same inputs. Their outputs, side by side, are the next level's. */
typedef struct {
    int64_t inputs, units, count;
    const sb_lstm *lstms;
    float *tape; /* sb_tape_floats() */
} sb_level;

/* Levels of LSTMs over a batch. Its N real frames are numbered step by step, and within a step
 * from the longest row to the shortest, so that padding costs nothing. The callers' inputs,
 * outputs and their gradients have a row at each of `places`; other rows are not touched. */
typedef struct {
    int32_t isa, threads;
    int64_t steps, depth;
    const int64_t *starts; /* [steps + 1], each step's first frame, and N */
    const int64_t *places; /* [N] */
    const sb_level *levels;
} sb_stack;

int64_t sb_tape_floats(const sb_stack *stack, int64_t level);

/* These run in this order, on the same tapes. The second gives the weights' gradients. */
int sb_stack_forward(const sb_stack *stack, const float *inputs, float *outputs);
int sb_stack_backward(const sb_stack *stack, const float *d_outputs);
int sb_stack_input_gradient(const sb_stack *stack, float *d_inputs);

/* In place on [count, classes]: x = sign * log_softmax(x) + offset, with offset [classes].
 * Returns the first row that is not finite, or -1. */
int64_t sb_log_softmax(int32_t isa, float *values, int64_t count, int64_t classes, float sign,
                       const float *offset);

/* Sums over all paths of `frames` edges from state 0 to the last state. `edges` is int32
 * [3, edge_count] (from, to, label), `costs` [edge_count] are negative logarithms, and `scores`
 * [frames, classes] are logarithms. Gives the negative log of the sum, infinite without a path,
 * and adds each class's share of each frame to `occupancies` [frames, classes]. */
int sb_full_sum(const int32_t *edges, const float *costs, int64_t edge_count, int64_t states,
                const float *scores, int64_t frames, int64_t classes, float *occupancies,
                double *loss);

#endif
