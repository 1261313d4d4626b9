/* CPU kernels on plain buffers. They keep no state and start no threads, so callers may run
 * any number of them at once. Arrays are row-major float32 unless a comment says otherwise.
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

/* One direction of an LSTM of H units over B rows of T frames. With gate blocks i, f, g, o:
 *   c = sigmoid(f) * c + sigmoid(i) * tanh(g),  h = sigmoid(o) * tanh(c).
 * Frames at or beyond a row's length give zeros, and reset its state. */
typedef struct {
    int64_t batch, frames, reverse;
    const int32_t *lengths; /* [B] */
    float *gates;           /* [B, T, 4H] */
    float *cells;           /* [B, T, H]; the forward pass accepts NULL */
} sb_sequences;

int sb_supports(int32_t isa);
int64_t sb_packed_bytes(const sb_matrix *matrix);
void sb_pack(const sb_matrix *matrix, const sb_view *weights);

/* out [count, columns] = input [count, rows] * matrix + bias. The bias may be NULL.
 * Any matrix but a float32 one needs a column stride of 1. */
int sb_multiply(const sb_matrix *matrix, const sb_view *input, int64_t count, const float *bias,
                float *out);

/* `gates` holds input * W + b on entry. It holds the activated gates on return.
 * `recurrent` is [H, 4H], `hidden` [B, T, H], and `state` [2, B, H] is h and c, in and out, so
 * that a long sequence can run block by block. */
int sb_lstm_forward(const sb_matrix *recurrent, const sb_sequences *sequences, float *state,
                    float *hidden);

/* From what the forward pass left, started at a zero state, and d_hidden [B, T, H], computes
 * d_gates [B, T, 4H] and adds their sum to d_bias [4H]. `transposed` is [4H, H]. */
int sb_lstm_backward(const sb_matrix *transposed, const sb_sequences *sequences,
                     const float *d_hidden, float *d_gates, float *d_bias);

/* Maps one segment [frames, D], of column stride 1, to `hidden` [frames, H] from a zero state.
 * It is faster than sb_multiply and then sb_lstm_forward. Negative strides run it backwards.
 * `kernel` [D, 4H] and `recurrent` [H, 4H] share their instruction set and precision. */
int sb_lstm_segment(const sb_matrix *kernel, const sb_matrix *recurrent, const float *bias,
                    const sb_view *input, int64_t frames, float *hidden, int64_t hidden_stride);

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
