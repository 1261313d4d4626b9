#define _GNU_SOURCE 1
#include "scheduler.h"

#include <pthread.h>
#include <sched.h>
#include <time.h>

#define MOST_HELPERS 255
/* Most waits are shorter than waking a core takes, so a thread sleeps only in a long one. */
#define YIELDS_BEFORE_SLEEP 4000
#define SLEEP_NANOSECONDS 50000

typedef struct {
    sb_phase *phases;
    int64_t count;
    const void *context;
    atomic_int status;
#ifdef __GLIBC__
    cpu_set_t cores; /* the caller's */
#endif
} job;

static void wait_for(sb_phase *phase) {
    for (int64_t tries = 0; phase->done < phase->tasks; tries++) {
        if (tries < YIELDS_BEFORE_SLEEP) sched_yield();
        else nanosleep(&(struct timespec){0, SLEEP_NANOSECONDS}, NULL);
    }
}

static void *work(void *given) {
    job *j = given;
    for (int64_t index = 0; index < j->count; index++) {
        sb_phase *phase = j->phases + index;
        if (index >= 2) wait_for(phase - 2);
        if (index >= 1 && phase->start == SB_AFTER_LAST) wait_for(phase - 1);
        for (int64_t task; (task = phase->taken++) < phase->tasks; phase->done++)
            if (j->status == 0 && phase->run(j->context, phase->level, task)) j->status = -1;
    }
    return NULL;
}

#ifdef __GLIBC__
static void *work_on_any_core(void *given) {
    sched_setaffinity(0, sizeof(cpu_set_t), &((job *)given)->cores);
    return work(given);
}

/* Another pool's threads may still spin on the other cores. Linux then puts a new thread beside
 * its creator, and takes milliseconds to part them. */
static int start_on_other_core(pthread_t *helper, job *j) {
    pthread_attr_t attributes;
    cpu_set_t others = j->cores;
    CPU_CLR(sched_getcpu(), &others);
    if (CPU_COUNT(&others) == 0 || pthread_attr_init(&attributes)) return -1;
    int failed = pthread_attr_setaffinity_np(&attributes, sizeof others, &others) ||
                 pthread_create(helper, &attributes, work_on_any_core, j);
    pthread_attr_destroy(&attributes);
    return -failed;
}
#endif

/* Helpers inherit the caller's floating-point mode. Returns how many there are. */
static int start_helpers(pthread_t *helpers, int wanted, job *j) {
    int started = 0;
#ifdef __GLIBC__
    if (sched_getaffinity(0, sizeof j->cores, &j->cores) == 0)
        while (started < wanted && start_on_other_core(helpers + started, j) == 0) started++;
#endif
    while (started < wanted && pthread_create(helpers + started, NULL, work, j) == 0) started++;
    return started;
}

int sb_run_phases(sb_phase *phases, int64_t count, const void *context, int threads) {
    job j = {phases, count, context, 0};
    pthread_t helpers[MOST_HELPERS];
    /* Any number of helpers gets the work done. */
    int started = start_helpers(helpers, threads > MOST_HELPERS ? MOST_HELPERS : threads - 1, &j);
    work(&j);
    while (started) pthread_join(helpers[--started], NULL);
    return j.status;
}
