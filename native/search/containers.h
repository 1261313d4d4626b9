/* Growing arrays and a hash map. When memory runs out they jump to the entry point's `escape`, so
 * an object must own all that it has allocated at any time. */
#ifndef SPRINT_BRIDGE_CONTAINERS_H
#define SPRINT_BRIDGE_CONTAINERS_H

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "search/search.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define ARRAY(type)              \
    struct {                     \
        type *at;                \
        int64_t count, capacity; \
    }

/* Makes room for `more` items behind the last. Items are numbered by int32. */
#define RESERVE(escape, array, more)                                                             \
    (UNLIKELY((array).count + (more) > (array).capacity)                                         \
         ? (void)((array).at = grown(escape, (array).at, &(array).capacity,                      \
                                     (array).count + (more), sizeof *(array).at))                \
         : (void)0)

/* Adds `more` unset items, and gives the address of the first. */
#define EXTEND(escape, array, more) \
    (RESERVE(escape, array, more), (array).count += (more), (array).at + (array).count - (more))

static __attribute__((noinline, unused)) void *grown(jmp_buf escape, void *items, int64_t *capacity,
                                                     int64_t needed, size_t item_bytes) {
    int64_t wanted = needed > 2 * *capacity ? needed + 16 : 2 * *capacity;
    items = needed < INT32_MAX ? realloc(items, wanted * item_bytes) : NULL;
    if (!items) longjmp(escape, SB_NO_MEMORY);
    *capacity = wanted < INT32_MAX ? wanted : INT32_MAX - 1;
    return items;
}

static inline void *zeroed(jmp_buf escape, int64_t count, size_t item_bytes) {
    void *items = calloc(count + 1, item_bytes);
    if (!items) longjmp(escape, SB_NO_MEMORY);
    return items;
}

static inline uint64_t mixed(uint64_t key) {
    key *= 0x9e3779b97f4a7c15u;
    return key ^ key >> 32;
}

static inline uint64_t pair(int32_t high, int32_t low) {
    return (uint64_t)(uint32_t)high << 32 | (uint32_t)low;
}

/* From 64-bit keys to positive numbers. */
typedef struct {
    struct __attribute__((packed, aligned(4))) map_slot {
        uint64_t key;
        int32_t value;
    } *slots;
    int64_t count, capacity;
} map;

static inline struct map_slot *map_slot(const map *table, uint64_t key) {
    for (uint64_t i = mixed(key);; i++) {
        struct map_slot *slot = &table->slots[i & (table->capacity - 1)];
        if (!slot->value || slot->key == key) return slot;
    }
}

/* Returns the key's value. A new key's is 0, and the caller must then set it. */
static inline int32_t *map_value(jmp_buf escape, map *table, uint64_t key) {
    if (UNLIKELY(2 * table->count >= table->capacity)) {
        map larger = {.count = table->count, .capacity = table->slots ? 4 * table->capacity : 1024};
        larger.slots = zeroed(escape, larger.capacity, sizeof *larger.slots);
        for (int64_t i = 0; i < table->capacity; i++)
            if (table->slots[i].value) *map_slot(&larger, table->slots[i].key) = table->slots[i];
        free(table->slots);
        *table = larger;
    }
    struct map_slot *slot = map_slot(table, key);
    table->count += !slot->value;
    slot->key = key;
    return &slot->value;
}

static inline void map_clear(map *table) {
    if (table->slots) memset(table->slots, 0, table->capacity * sizeof *table->slots);
    table->count = 0;
}

#endif
