/* Shares work among the threads of a pool. A thread that is free takes over what a slow one has
 * not begun, so a slow core holds up the others by one task at most. */
#ifndef SPRINT_BRIDGE_SCHEDULER_H
#define SPRINT_BRIDGE_SCHEDULER_H

#include <stdatomic.h>
#include <stdint.h>

#include "kernels.h"

/* Works on the items from `first` to before `end`. `scratch` is the thread's own, and aligned. */
typedef void sb_task(const void *context, int64_t first, int64_t end, void *scratch);

int sb_thread_count(const sb_pool *pool);

/* Runs `count` items in tasks of `grain`. Each thread starts on a share of its own, in order, so
 * that one loop finds in its cache what the last one left. Returns 0, or -1 without memory. */
int sb_parallel_for(sb_pool *pool, sb_task *task, const void *context, int64_t count,
                    int64_t grain, int64_t scratch_bytes);

/* A phase starts when all earlier ones have ended, or all but the last of them. */
enum sb_start { SB_AFTER_LAST, SB_BESIDE_LAST };

typedef struct {
    int (*run)(const void *context, int64_t layer, int64_t task); /* returns 0, or -1 */
    int64_t layer, tasks;
    enum sb_start start;
    atomic_int_fast64_t taken, done;
} sb_phase;

/* Works off the phases on a pool of its own. Returns 0, or -1 if a task did; no task starts after
 * that. */
int sb_run_phases(sb_phase *phases, int64_t count, const void *context, int threads);

#endif
