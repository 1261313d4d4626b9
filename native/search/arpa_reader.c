/* The ARPA format, as SRILM, KenLM, IRSTLM and the CMU tools write it. Words are bytes. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "search/containers.h"

#define MAX_LINE_BYTES 65536
#define SHOWN(field) (int)((field).size < 40 ? (field).size : 40), (field).start

typedef struct {
    const char *start;
    int64_t size;
} field;

typedef union {
    int32_t token;
    float number;
} cell;

typedef struct {
    sb_arpa found;
    jmp_buf escape;
    enum { PREAMBLE, COUNTS, NGRAMS, END } part;
    int section, after_return;
    ARRAY(char) line, vocabulary;
    ARRAY(int32_t) starts; /* of each token's spelling, and of the next one's */
    ARRAY(cell) rows[SB_MAX_ORDER];
    map tokens;
} reader;

static __attribute__((noreturn, format(printf, 2, 3))) void refuse(reader *r, const char *why, ...) {
    va_list arguments;
    va_start(arguments, why);
    vsnprintf(r->found.problem, sizeof r->found.problem, why, arguments);
    va_end(arguments);
    longjmp(r->escape, SB_MALFORMED);
}

static int is_blank(char c) { return c == ' ' || c == '\t' || c == '\v' || c == '\f'; }
static int is_digit(char c) { return c >= '0' && c <= '9'; }

static int is(field f, const char *text) {
    return f.size == (int64_t)strlen(text) && !strncasecmp(f.start, text, f.size);
}

/* Not strtod, which is slow and follows the locale. Gives NaN for what is no number. */
static double number_of(field f) {
    if (is(f, "-inf") || is(f, "-infinity") || is(f, "-1.#INF")) return -INFINITY;
    const char *at = f.start, *end = at + f.size;
    double sign = *at == '-' ? -1 : 1, value = 0, divisor = 1;
    int digits = 0;
    at += *at == '-' || *at == '+';
    for (; at < end && is_digit(*at); at++, digits++) value = 10 * value + (*at - '0');
    if (at < end && *at == '.')
        for (at++; at < end && is_digit(*at); at++, digits++)
            if (divisor < 1e60) value = 10 * value + (*at - '0'), divisor *= 10;
    if (end - at > 1 && (*at == 'e' || *at == 'E')) {
        double direction = *++at == '-' ? -1 : 1, exponent = 0;
        at += end - at > 1 && (*at == '-' || *at == '+');
        for (; at < end && is_digit(*at); at++) exponent = 10 * exponent + (*at - '0');
        if (value) value *= pow(10, direction * exponent);
    }
    return digits && at == end ? sign * value / divisor : NAN;
}

static float logarithm_of(reader *r, field f, const char *meaning) {
    double value = number_of(f);
    if (!(value <= -SB_LOG_ZERO))
        refuse(r, "`%.*s` stands where the logarithm of a %d-gram's %s should", SHOWN(f),
               r->section, meaning);
    return value < SB_LOG_ZERO ? SB_LOG_ZERO : value;
}

/* A new token gets a unigram whose probability is NaN until the file gives it. */
static int32_t token_of(reader *r, field word) {
    /* A model that was put into capitals has these in capitals too. */
    if (word.start[0] == '<' && r->starts.count > 2) {
        if (is(word, "<s>")) return SB_SENTENCE_BEGIN;
        if (is(word, "</s>")) return SB_SENTENCE_END;
    }
    uint64_t key = word.size;
    for (int64_t i = 0; i < word.size; i++) key = (key ^ (uint8_t)word.start[i]) * 0x100000001b3u;
    int32_t *known;
    for (; *(known = map_value(r->escape, &r->tokens, key)); key++) {
        const int32_t *start = &r->starts.at[*known - 1];
        if (start[1] - start[0] == word.size + 1 &&
            !memcmp(r->vocabulary.at + *start, word.start, word.size))
            return *known - 1;
    }
    int32_t token = r->starts.count - 1;
    *known = token + 1;
    memcpy(EXTEND(r->escape, r->vocabulary, word.size), word.start, word.size);
    *EXTEND(r->escape, r->vocabulary, 1) = '\n';
    *EXTEND(r->escape, r->starts, 1) = r->vocabulary.count;
    cell *row = EXTEND(r->escape, r->rows[0], 3);
    row[0].token = token;
    row[1].number = NAN;
    row[2].number = 0;
    return token;
}

static void read_ngram(reader *r, const field *fields, int count) {
    int n = r->section;
    if (count < n + 1 || count > n + 2)
        refuse(r, "a %d-gram needs a probability, %d word%s and perhaps a back-off weight, but the "
               "line has too %s fields", n, n, n > 1 ? "s" : "", count < n + 1 ? "few" : "many");
    cell row[SB_MAX_ORDER + 2];
    row[n].number = logarithm_of(r, fields[0], "probability");
    row[n + 1].number = count > n + 1 ? logarithm_of(r, fields[n + 1], "back-off weight") : 0;
    for (int i = 0; i < n; i++) row[i].token = token_of(r, fields[i + 1]);
    cell *place = n > 1 ? EXTEND(r->escape, r->rows[n - 1], n + 2) : r->rows[0].at + 3 * row->token;
    /* Of a word that stands twice, as after a change of letter case, the likelier one counts. */
    if (n > 1 || !(place[1].number >= row[1].number)) memcpy(place, row, (n + 2) * sizeof *row);
    r->found.model.counts[n - 1]++;
}

static void read_count(reader *r, const char *line) {
    char order[3], count[13], rest;
    if (sscanf(line, " %*1[nN]%*4[gramGRAM] %2[0-9] = %12[0-9] %c", order, count, &rest) != 2)
        refuse(r, "expected `ngram 1=COUNT` or `\\1-grams:`, but found `%.40s`", line);
    if (atoi(order) < 1 || atoi(order) > SB_MAX_ORDER)
        refuse(r, "the order is %s, but must be between 1 and %d", order, SB_MAX_ORDER);
    r->found.announced[atoi(order) - 1] = atoll(count);
}

static void read_heading(reader *r, field heading) {
    char order[3];
    int length = 0;
    sscanf(heading.start, "\\%2[0-9]-%n", order, &length);
    field rest = {heading.start + length, heading.size - length};
    if (!length || !(is(rest, "grams:") || is(rest, "gram:")))
        refuse(r, "`%.*s` is no section of an ARPA file", SHOWN(heading));
    if (atoi(order) <= r->section || atoi(order) > SB_MAX_ORDER)
        refuse(r, "the %s-grams are out of order, or beyond the limit of %d", order, SB_MAX_ORDER);
    r->section = atoi(order);
    r->part = NGRAMS;
}

static void finish(reader *r) {
    sb_ngrams *model = &r->found.model;
    for (int n = 1; n <= SB_MAX_ORDER; n++) {
        if (model->counts[n - 1]) model->order = n;
        else if (n == 1 || r->found.announced[n - 1]) refuse(r, "it ends without any %d-gram", n);
        model->rows[n - 1] = r->rows[n - 1].at;
    }
    model->counts[0] = r->starts.count - 1;
    for (int64_t token = 0; token < model->counts[0]; token++) {
        float *probability = &r->rows[0].at[3 * token + 1].number;
        if (isnan(*probability)) *probability = token == SB_SENTENCE_END ? 0 : SB_LOG_ZERO;
    }
    model->vocabulary_bytes = r->vocabulary.count;
    *EXTEND(r->escape, r->vocabulary, 1) = 0;
    model->vocabulary = r->vocabulary.at;
    r->part = END;
}

static void read_line(reader *r) {
    *EXTEND(r->escape, r->line, 1) = 0;
    const char *at = r->line.at, *end = at + r->line.count - 1;
    if (r->found.line == 1 && !strncmp(at, "\xef\xbb\xbf", 3)) at += 3;
    field fields[SB_MAX_ORDER + 3];
    int count = 0;
    while (count < SB_MAX_ORDER + 3) {
        while (is_blank(*at)) at++;
        if (at == end) break;
        const char *start = at;
        while (at < end && !is_blank(*at)) at++;
        fields[count++] = (field){start, at - start};
    }
    r->line.count = 0;
    if (!count) return;
    if (r->part == PREAMBLE) {
        if (is(fields[0], "iARPA") || is(fields[0], "qARPA"))
            refuse(r, "this is IRSTLM's own format; convert it with `compile-lm --text=yes`");
        if (count == 1 && is(fields[0], "\\data\\")) r->part = COUNTS;
    } else if (fields[0].start[0] == '#') {
        return;
    } else if (fields[0].start[0] == '\\') {
        if (!strncasecmp(fields[0].start, "\\end\\", 5)) finish(r);
        else read_heading(r, fields[0]);
    } else if (r->part == COUNTS) {
        read_count(r, fields[0].start);
    } else {
        read_ngram(r, fields, count);
    }
}

static void read_block(reader *r, const char *at, const char *end) {
    while (at < end && r->part != END) {
        at += r->after_return && *at == '\n';
        const char *start = at;
        while (at < end && *at != '\n' && *at != '\r' && *at) at++;
        if (at < end && !*at)
            refuse(r, "it is not text; a binary model must be converted to ARPA by its toolkit");
        if (r->line.count + (at - start) > MAX_LINE_BYTES)
            refuse(r, "the line is longer than the limit of %d bytes", MAX_LINE_BYTES);
        if (at > start) memcpy(EXTEND(r->escape, r->line, at - start), start, at - start);
        r->after_return = at < end && *at == '\r';
        if (at == end) break;
        read_line(r);
        r->found.line++;
        at++;
    }
}

sb_arpa *sb_open_arpa(void) { return calloc(1, sizeof(reader)); }

int sb_read_arpa(sb_arpa *found, const char *block, int64_t bytes) {
    reader *r = (reader *)found;
    if (!r) return SB_NO_MEMORY;
    if (setjmp(r->escape)) return r->found.problem[0] ? SB_MALFORMED : SB_NO_MEMORY;
    if (!r->found.line) {
        r->found.line = 1;
        *EXTEND(r->escape, r->starts, 1) = 0;
        token_of(r, (field){"<s>", 3});
        token_of(r, (field){"</s>", 4});
    }
    read_block(r, block, block + bytes);
    if (!bytes && r->part != END) {
        /* A last line without its end is either `\end\` or cut short. */
        if (r->line.count && memchr(r->line.at, '\\', r->line.count)) read_line(r);
        if (r->part != END)
            refuse(r, "it ends without `\\%s\\`, so it is not a whole ARPA file",
                   r->part == PREAMBLE ? "data" : "end");
    }
    return 0;
}

void sb_close_arpa(sb_arpa *found) {
    reader *r = (reader *)found;
    if (!r) return;
    for (int n = 0; n < SB_MAX_ORDER; n++) free(r->rows[n].at);
    free(r->line.at);
    free(r->vocabulary.at);
    free(r->starts.at);
    free(r->tokens.slots);
    free(r);
}
