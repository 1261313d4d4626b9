#include "stages.h"

#include <pthread.h>
#include <sched.h>
#include <time.h>

#define MOST_HELPERS 255
/* Most waits are shorter than waking a core takes, so a thread sleeps only in a long one. */
#define YIELDS_BEFORE_SLEEP 4000
#define SLEEP_NANOSECONDS 50000

typedef struct {
    sb_stage *stages;
    int64_t count;
    const void *context;
    atomic_int status;
} job;

static void wait_for(sb_stage *stage) {
    for (int64_t tries = 0; stage->done < stage->tasks; tries++) {
        if (tries < YIELDS_BEFORE_SLEEP) sched_yield();
        else nanosleep(&(struct timespec){0, SLEEP_NANOSECONDS}, NULL);
    }
}

static void *work(void *given) {
    job *j = given;
    for (int64_t index = 0; index < j->count; index++) {
        sb_stage *stage = j->stages + index;
        if (index >= 2) wait_for(stage - 2);
        if (index >= 1 && stage->start == SB_AFTER_LAST) wait_for(stage - 1);
        for (int64_t task; (task = stage->taken++) < stage->tasks; stage->done++)
            if (j->status == 0 && stage->run(j->context, stage->level, task)) j->status = -1;
    }
    return NULL;
}

int sb_run_stages(sb_stage *stages, int64_t count, const void *context, int threads) {
    job j = {stages, count, context, 0};
    pthread_t helpers[MOST_HELPERS];
    int started = 0;
    /* Helpers inherit the caller's floating-point mode. Any number of them gets the work done. */
    while (started < threads - 1 && started < MOST_HELPERS &&
           pthread_create(helpers + started, NULL, work, &j) == 0)
        started++;
    work(&j);
    while (started) pthread_join(helpers[--started], NULL);
    return j.status;
}
