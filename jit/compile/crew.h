/* A pool of threads that take tasks in order. One thread drives it, though any may submit a task. */
#ifndef HL_COMPILE_CREW_H
#define HL_COMPILE_CREW_H

#include "base/memory.h"

#include <pthread.h>

enum { HL_MAX_THREADS = 256 };

typedef struct hl_task {
    void (*work)(void *context);
    void *context;
    struct hl_task *next;
    bool is_done;
} hl_task;

typedef struct hl_crew {
    pthread_mutex_t lock;
    pthread_cond_t has_task, has_result;
    hl_task *first, *last;
    bool is_stopping;
    uint32_t count;
    pthread_t threads[HL_MAX_THREADS];
} hl_crew;

/* `wanted`, or for 0 the cores that this process may use; HL_MAX_THREADS at most. */
uint32_t hl_thread_count(uint32_t wanted);

/* Starts as many of `threads` as the system allows. With none, each task runs when it is awaited. Do not move the crew. */
void hl_crew_start(hl_crew *crew, uint32_t threads);
/* The task must stay where it is until it has been awaited, or the crew has stopped. */
void hl_crew_submit(hl_crew *crew, hl_task *task, void (*work)(void *context), void *context);
void hl_crew_await(hl_crew *crew, hl_task *task);
/* Waits for the tasks that have begun, and drops the others. */
void hl_crew_stop(hl_crew *crew);

#endif
