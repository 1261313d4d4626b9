#define _GNU_SOURCE 1
#include "scheduler.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#define MAX_THREADS 256
/* Most waits are shorter than waking a core takes, so a thread sleeps only in a long one. At first
 * it does not even yield, which on a busy machine would lose it the core for milliseconds. */
#define SPINS_BEFORE_YIELD 20000
#define TRIES_BEFORE_SLEEP (SPINS_BEFORE_YIELD + 4000)
#define SLEEP_NANOSECONDS 50000

/* The tasks of a loop that one thread starts on. */
typedef struct {
    _Alignas(64) atomic_int_fast64_t next;
    int64_t end;
} share;

typedef struct {
    sb_task *task;
    const void *context;
    int64_t count, grain, scratch_bytes;
    char *scratch;
    share *shares;
} loop;

struct sb_pool {
    int threads, helpers, has_started;
    pthread_t handles[MAX_THREADS];
    pthread_mutex_t lock;
    pthread_cond_t news;
    _Atomic(const loop *) open;   /* the loop that helpers may join, or NULL */
    atomic_int_fast64_t round;    /* changes with each loop, and at the end */
    atomic_int ranks, busy, ends; /* helpers that have a rank; that may be in the loop */
#ifdef __GLIBC__
    cpu_set_t cores; /* the caller's */
#endif
};

static void pause_after(int64_t tries) {
    if (tries >= TRIES_BEFORE_SLEEP) nanosleep(&(struct timespec){0, SLEEP_NANOSECONDS}, NULL);
    else if (tries >= SPINS_BEFORE_YIELD) sched_yield();
#if defined(__x86_64__)
    else __builtin_ia32_pause();
#elif defined(__aarch64__)
    else __asm__ volatile("isb"); /* `yield` takes no time on most cores. */
#endif
}

static void work_on(const loop *l, int rank, int threads) {
    for (int turn = 0; turn < threads; turn++) {
        share *s = l->shares + (rank + turn) % threads;
        for (int64_t task; (task = s->next++) < s->end;) {
            int64_t first = task * l->grain, end = first + l->grain;
            l->task(l->context, first, end < l->count ? end : l->count,
                    l->scratch + rank * l->scratch_bytes);
        }
    }
}

static void announce_round(sb_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->round++;
    pthread_cond_broadcast(&pool->news);
    pthread_mutex_unlock(&pool->lock);
}

static int64_t next_round(sb_pool *pool, int64_t last) {
    for (int tries = 0; tries < TRIES_BEFORE_SLEEP && pool->round == last; tries++)
        pause_after(tries);
    if (pool->round == last) {
        pthread_mutex_lock(&pool->lock);
        while (pool->round == last) pthread_cond_wait(&pool->news, &pool->lock);
        pthread_mutex_unlock(&pool->lock);
    }
    return pool->round;
}

static void *help(void *given) {
    sb_pool *pool = given;
    int rank = ++pool->ranks;
    for (int64_t round = next_round(pool, 0); !pool->ends; round = next_round(pool, round)) {
        pool->busy++; /* Before the look, so that the caller cannot miss a helper in its loop. */
        const loop *l = pool->open;
        if (l) work_on(l, rank, pool->threads);
        pool->busy--;
    }
    return NULL;
}

#ifdef __GLIBC__
static void *help_on_any_core(void *given) {
    sched_setaffinity(0, sizeof(cpu_set_t), &((sb_pool *)given)->cores);
    return help(given);
}

/* Another library's threads may still spin on the other cores. Linux then puts a new thread beside
 * its creator, and takes milliseconds to part them. */
static int start_on_other_core(pthread_t *helper, sb_pool *pool) {
    pthread_attr_t attributes;
    cpu_set_t others = pool->cores;
    CPU_CLR(sched_getcpu(), &others);
    if (CPU_COUNT(&others) == 0 || pthread_attr_init(&attributes)) return -1;
    int failed = pthread_attr_setaffinity_np(&attributes, sizeof others, &others) ||
                 pthread_create(helper, &attributes, help_on_any_core, pool);
    pthread_attr_destroy(&attributes);
    return -failed;
}
#endif

/* Any number of helpers gets the work done. They inherit the caller's floating-point mode. */
static void start_helpers(sb_pool *pool) {
    int started = 0, wanted = pool->threads - 1;
    pthread_t *handles = pool->handles;
#ifdef __GLIBC__
    if (sched_getaffinity(0, sizeof pool->cores, &pool->cores) == 0)
        while (started < wanted && start_on_other_core(handles + started, pool) == 0) started++;
#endif
    while (started < wanted && pthread_create(handles + started, NULL, help, pool) == 0) started++;
    pool->helpers = started, pool->has_started = 1;
}

sb_pool *sb_open_pool(int32_t threads) {
    sb_pool *pool = threads > 1 ? calloc(1, sizeof *pool) : NULL;
    if (!pool) return NULL;
    pool->threads = threads < MAX_THREADS ? threads : MAX_THREADS;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->news, NULL);
    return pool;
}

void sb_close_pool(sb_pool *pool) {
    if (!pool) return;
    pool->ends = 1;
    announce_round(pool);
    while (pool->helpers) pthread_join(pool->handles[--pool->helpers], NULL);
    pthread_mutex_destroy(&pool->lock);
    pthread_cond_destroy(&pool->news);
    free(pool);
}

int sb_thread_count(const sb_pool *pool) { return pool ? pool->threads : 1; }

int sb_parallel_for(sb_pool *pool, sb_task *task, const void *context, int64_t count,
                    int64_t grain, int64_t scratch_bytes) {
    int64_t tasks = (count + grain - 1) / grain;
    int threads = tasks > 1 ? sb_thread_count(pool) : 1;
    share shares[threads];
    loop l = {task, context, count, grain, (scratch_bytes + 63) / 64 * 64, NULL, shares};
    if (scratch_bytes && !(l.scratch = aligned_alloc(64, threads * l.scratch_bytes))) return -1;
    for (int rank = 0; rank < threads; rank++) {
        atomic_init(&shares[rank].next, tasks * rank / threads);
        shares[rank].end = tasks * (rank + 1) / threads;
    }
    if (threads > 1) {
        pool->open = &l;
        announce_round(pool);
        if (!pool->has_started) start_helpers(pool);
    }
    work_on(&l, 0, threads);
    if (threads > 1) {
        pool->open = NULL;
        for (int64_t tries = 0; pool->busy; tries++) pause_after(tries);
    }
    free(l.scratch);
    return 0;
}

typedef struct {
    sb_phase *phases;
    int64_t count;
    const void *context;
    atomic_int *status;
} phase_list;

static void wait_for(sb_phase *phase) {
    for (int64_t tries = 0; phase->done < phase->tasks; tries++) pause_after(tries);
}

static void work_on_phases(const void *context, int64_t first, int64_t end, void *scratch) {
    const phase_list *list = context;
    for (int64_t index = 0; index < list->count; index++) {
        sb_phase *phase = list->phases + index;
        if (index >= 2) wait_for(phase - 2);
        if (index >= 1 && phase->start == SB_AFTER_LAST) wait_for(phase - 1);
        for (int64_t task; (task = phase->taken++) < phase->tasks; phase->done++)
            if (*list->status == 0 && phase->run(list->context, phase->layer, task))
                *list->status = -1;
    }
}

int sb_run_phases(sb_phase *phases, int64_t count, const void *context, int threads) {
    atomic_int status = 0;
    sb_pool *pool = sb_open_pool(threads);
    phase_list list = {phases, count, context, &status};
    sb_parallel_for(pool, work_on_phases, &list, sb_thread_count(pool), 1, 0);
    sb_close_pool(pool);
    return status;
}
