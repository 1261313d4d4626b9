/* Works off a list of phases on several threads. Whichever thread is free takes a phase's next
 * task, so a slow core holds up the others by one task at most. */
#ifndef SPRINT_BRIDGE_SCHEDULER_H
#define SPRINT_BRIDGE_SCHEDULER_H

#include <stdatomic.h>
#include <stdint.h>

/* A phase starts when all earlier ones have ended, or all but the last of them. */
enum sb_start { SB_AFTER_LAST, SB_BESIDE_LAST };

typedef struct {
    int (*run)(const void *context, int64_t level, int64_t task); /* returns 0, or -1 */
    int64_t level, tasks;
    enum sb_start start;
    atomic_int_fast64_t taken, done;
} sb_phase;

/* The caller is one of the threads, and the others end with the call. Returns 0, or -1 if a task
 * did; no task starts after that. */
int sb_run_phases(sb_phase *phases, int64_t count, const void *context, int threads);

#endif
