/* The plainest form of ARPA, which RASR and the other toolkits all read. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "search/search.h"

#define DECIMALS 6

/* Not printf, which is slow and follows the locale. */
static void put_number(FILE *file, const int32_t *cell) {
    float value;
    memcpy(&value, cell, sizeof value);
    /* A float has seven digits, so a large number's last decimal would be noise. */
    double size = fmin(fabs(value), -SB_LOG_ZERO);
    int64_t units = size < 8 ? llround(size * 1e6) : 10 * llround(size * 1e5);
    char text[16], *end = text + sizeof text, *start = end;
    for (int place = 0; units || place <= DECIMALS; place++, units /= 10) {
        if (place == DECIMALS) *--start = '.';
        *--start = '0' + units % 10;
    }
    if (value < 0) *--start = '-';
    while (end[-1] == '0') end--;
    end -= end[-1] == '.';
    while (start < end) putc_unlocked(*start++, file);
}

static int put_model(FILE *file, const sb_ngrams *model, const char **spellings, int64_t tokens) {
    fputs("\\data\\\n", file);
    for (int n = 1; n <= model->order; n++)
        fprintf(file, "ngram %d=%lld\n", n, (long long)model->counts[n - 1]);
    for (int n = 1; n <= model->order; n++) {
        fprintf(file, "\n\\%d-grams:\n", n);
        const int32_t *row = model->rows[n - 1];
        for (int64_t left = model->counts[n - 1]; left; left--, row += n + 2) {
            put_number(file, row + n);
            for (int i = 0; i < n; i++) {
                if (row[i] < 0 || row[i] >= tokens) return EINVAL;
                putc_unlocked(i ? ' ' : '\t', file);
                for (const char *c = spellings[row[i]]; *c != '\n'; c++) putc_unlocked(*c, file);
            }
            if (n < model->order && row[n + 1] & INT32_MAX) {
                putc_unlocked('\t', file);
                put_number(file, row + n + 1);
            }
            putc_unlocked('\n', file);
        }
    }
    fputs("\n\\end\\\n", file);
    return fflush(file) || ferror(file) ? (errno ? errno : EIO) : 0;
}

int sb_write_arpa(const sb_ngrams *model, int descriptor) {
    const char **spellings = malloc((model->vocabulary_bytes + 1) * sizeof *spellings);
    if (!spellings) return ENOMEM;
    int64_t tokens = 0;
    spellings[0] = model->vocabulary;
    for (int64_t i = 0; i < model->vocabulary_bytes; i++)
        if (model->vocabulary[i] == '\n') spellings[++tokens] = model->vocabulary + i + 1;
    int copy = dup(descriptor);
    FILE *file = copy < 0 ? NULL : fdopen(copy, "w");
    int error = file ? put_model(file, model, spellings, tokens) : errno;
    if (file && fclose(file) && !error) error = errno;
    if (!file && copy >= 0) close(copy);
    free(spellings);
    return error;
}
