/* The CPU as a device. Its memory is the host's, and its work is done before the call that queues it returns. */
#include "base/clock.h"
#include "cpu/previous.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Fresh memory is junk, as on a GPU, but only so much of it, so that a huge allocation stays untouched. */
enum { POISONED_BYTES = 64 << 20, MAX_IDLE_STACKS = 1 << 13 };

typedef struct allocation {
    struct allocation *next;
    char *start;
    size_t bytes;
} allocation;

typedef struct queue {
    struct queue *next;
    hl_footprint *running; /* of the launches that the next may overlap */
} queue;

typedef struct state {
    pthread_mutex_t lock;
    allocation *allocations;
    uint32_t allocation_count;
    hl_stacks *idle;
    queue default_stream; /* the first of a list of all */
} state;

static haul_status count(int *out_count, haul_diag **out_diag) {
    (void)out_diag;
    *out_count = 1;
    return HAUL_OK;
}

static haul_status describe(haul_device *device, haul_diag **out_diag) {
    (void)out_diag;
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    (void)snprintf(device->name, sizeof device->name, "CPU model of %s", device->target->info.name);
    device->info.multiprocessors = (uint32_t)hl_max(cores, 1);
    device->info.memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    device->info.max_shared_bytes = device->target->info.max_shared_bytes;
    return HAUL_OK;
}

static haul_status open_device(haul_device *device, haul_diag **out_diag) {
    state *s = device->context = hl_malloc(sizeof *s);
    if (!s) return hl_fail_memory(out_diag);
    *s = (state){.lock = PTHREAD_MUTEX_INITIALIZER};
    return HAUL_OK;
}

/* A stream that the caller wrapped is not one of these, and keeps nothing. */
hl_footprint *hl_stream_exchange(haul_device *device, void *stream, hl_footprint *footprints) {
    state *s = device->context;
    (void)pthread_mutex_lock(&s->lock);
    queue *q = &s->default_stream;
    while (stream && q && q != stream) q = q->next;
    hl_footprint *had = q ? q->running : footprints;
    if (q) q->running = footprints;
    (void)pthread_mutex_unlock(&s->lock);
    return had;
}

/* Anything in a stream but a launch waits for the launches before it. */
static haul_status end_launches(haul_device *device, void *stream, haul_diag **out_diag) {
    (void)out_diag;
    hl_footprints_destroy(hl_stream_exchange(device, stream, NULL));
    return HAUL_OK;
}

static haul_status synchronize(haul_device *device, haul_diag **out_diag) {
    (void)out_diag;
    state *s = device->context;
    (void)pthread_mutex_lock(&s->lock);
    for (queue *q = &s->default_stream; q; q = q->next) {
        hl_footprints_destroy(q->running);
        q->running = NULL;
    }
    (void)pthread_mutex_unlock(&s->lock);
    return HAUL_OK;
}

static void destroy_stacks(hl_stacks *stacks) {
    for (hl_stacks *next; stacks; stacks = next) {
        next = stacks->next;
        hl_stacks_destroy(stacks);
    }
}

static size_t mapped_bytes(size_t bytes) { return bytes + 2 * (size_t)HL_ALLOCATION_MARGIN; }

static void release(allocation *a) {
    (void)munmap(a->start - HL_ALLOCATION_MARGIN, mapped_bytes(a->bytes));
    hl_free(a);
}

static void close_device(haul_device *device) {
    state *s = device->context;
    for (allocation *next; s->allocations; s->allocations = next) {
        next = s->allocations->next;
        release(s->allocations);
    }
    destroy_stacks(s->idle);
    (void)synchronize(device, NULL);
    (void)pthread_mutex_destroy(&s->lock);
    hl_free(s);
}

hl_stacks *hl_stacks_borrow(haul_device *device, size_t count, size_t bytes) {
    state *s = device->context;
    (void)pthread_mutex_lock(&s->lock);
    hl_stacks **link = &s->idle;
    while (*link && ((*link)->count < count || (*link)->bytes < bytes)) link = &(*link)->next;
    hl_stacks *stacks = *link;
    if (stacks) *link = stacks->next;
    (void)pthread_mutex_unlock(&s->lock);
    /* Rounding up lets the next kernel use them too. */
    return stacks ? stacks : hl_stacks_create(count, (size_t)hl_round_up((int64_t)bytes, 128 << 10));
}

void hl_stacks_return(haul_device *device, hl_stacks *stacks) {
    state *s = device->context;
    (void)pthread_mutex_lock(&s->lock);
    stacks->next = s->idle;
    s->idle = stacks;
    hl_stacks **link = &stacks->next;
    for (size_t kept = stacks->count; *link && (kept += (*link)->count) <= MAX_IDLE_STACKS;) link = &(*link)->next;
    hl_stacks *spare = *link;
    *link = NULL;
    (void)pthread_mutex_unlock(&s->lock);
    destroy_stacks(spare);
}

/* Each allocation is a mapping of its own, so that the checker does not take it for the host's memory once it is freed. */
static haul_status allocate(haul_device *device, size_t bytes, void **out_pointer, haul_diag **out_diag) {
    state *s = device->context;
    allocation *a = bytes <= device->info.memory_bytes ? hl_malloc(sizeof *a) : NULL;
    char *mapping = a ? mmap(NULL, mapped_bytes(bytes), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (mapping == MAP_FAILED) {
        hl_free(a);
        return hl_fail(out_diag, HAUL_ERROR_MEMORY, "the CPU device cannot allocate %zu bytes", bytes);
    }
    a->start = mapping + HL_ALLOCATION_MARGIN;
    a->bytes = bytes;
    hl_poison(a->start, bytes < POISONED_BYTES ? bytes : POISONED_BYTES);
    *out_pointer = a->start;
    (void)pthread_mutex_lock(&s->lock);
    a->next = s->allocations;
    s->allocations = a;
    s->allocation_count++;
    (void)pthread_mutex_unlock(&s->lock);
    return HAUL_OK;
}

static haul_status free_memory(haul_device *device, void *pointer, haul_diag **out_diag) {
    state *s = device->context;
    (void)pthread_mutex_lock(&s->lock);
    allocation **link = &s->allocations;
    while (*link && (*link)->start != pointer) link = &(*link)->next;
    allocation *a = *link;
    if (a) *link = a->next;
    s->allocation_count -= a != NULL;
    (void)pthread_mutex_unlock(&s->lock);
    if (!a)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "%p did not come from haul_memory_allocate on this device, or was freed",
                       pointer);
    release(a);
    return synchronize(device, out_diag);
}

hl_buffer *hl_list_allocations(haul_device *device, uint32_t first, uint32_t *out_count) {
    state *s = device->context;
    (void)pthread_mutex_lock(&s->lock);
    hl_buffer *buffers = hl_malloc((first + s->allocation_count) * sizeof *buffers);
    *out_count = first;
    for (const allocation *a = s->allocations; buffers && a; a = a->next)
        buffers[(*out_count)++] =
            (hl_buffer){.start = (uintptr_t)a->start, .bytes = a->bytes, .name = "allocation", .writable = true};
    (void)pthread_mutex_unlock(&s->lock);
    return buffers;
}

static haul_status copy(haul_device *device, hl_copy_kind kind, void *to, const void *from, size_t bytes, void *stream,
                        haul_diag **out_diag) {
    (void)kind;
    if (bytes) memmove(to, from, bytes);
    return end_launches(device, stream, out_diag);
}

static haul_status fill(haul_device *device, void *to, uint8_t byte, size_t bytes, void *stream, haul_diag **out_diag) {
    if (bytes) memset(to, byte, bytes);
    return end_launches(device, stream, out_diag);
}

static haul_status stream_create(haul_device *device, void **out_stream, haul_diag **out_diag) {
    state *s = device->context;
    queue *q = *out_stream = hl_malloc(sizeof *q);
    if (!q) return hl_fail_memory(out_diag);
    (void)pthread_mutex_lock(&s->lock);
    q->next = s->default_stream.next;
    s->default_stream.next = q;
    (void)pthread_mutex_unlock(&s->lock);
    return HAUL_OK;
}

static void stream_destroy(haul_device *device, void *stream) {
    state *s = device->context;
    (void)end_launches(device, stream, NULL);
    (void)pthread_mutex_lock(&s->lock);
    queue **link = &s->default_stream.next;
    while (*link != stream) link = &(*link)->next;
    *link = (*link)->next;
    (void)pthread_mutex_unlock(&s->lock);
    hl_free(stream);
}

static haul_status stream_wait(haul_device *device, void *stream, void *event, haul_diag **out_diag) {
    (void)event;
    return end_launches(device, stream, out_diag);
}

/* An event is the time at which it was recorded, or 0. */
typedef _Atomic double moment;

static haul_status event_create(haul_device *device, void **out_event, haul_diag **out_diag) {
    (void)device;
    *out_event = hl_malloc(sizeof(moment));
    return *out_event ? HAUL_OK : hl_fail_memory(out_diag);
}

static void event_destroy(haul_device *device, void *event) {
    (void)device;
    hl_free(event);
}

static haul_status event_record(haul_device *device, void *event, void *stream, haul_diag **out_diag) {
    atomic_store((moment *)event, hl_now_ms());
    return end_launches(device, stream, out_diag);
}

static haul_status event_synchronize(haul_device *device, void *event, haul_diag **out_diag) {
    (void)device, (void)event, (void)out_diag;
    return HAUL_OK;
}

static haul_status event_elapsed(haul_device *device, void *start, void *end, double *out_ms, haul_diag **out_diag) {
    (void)device;
    double from = atomic_load((moment *)start), to = atomic_load((moment *)end);
    if (from == 0 || to == 0) return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "an event has not been recorded; record both first");
    *out_ms = to - from;
    return HAUL_OK;
}

static haul_status load(haul_function *function, haul_diag **out_diag) {
    hl_tiers *tiers = NULL;
    haul_status status = hl_program_exchange_for_guarded(&function->program, out_diag);
    if (status == HAUL_OK) status = hl_tiers_create(function->program, &tiers, out_diag);
    function->module = tiers;
    return status;
}

static void unload(haul_function *function) { hl_tiers_destroy(function->module); }

static haul_status encode_map(haul_device *device, const hl_tensor_layout *layout, void *out_map, haul_diag **out_diag) {
    (void)device, (void)out_diag;
    memset(out_map, 0, HL_TENSOR_MAP_BYTES);
    memcpy(out_map, layout, sizeof *layout);
    return HAUL_OK;
}

const hl_backend hl_cpu_backend = {
    .kind = HAUL_BACKEND_CPU,
    .prefix = "cpu",
    .count = count,
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .synchronize = synchronize,
    .allocate = allocate,
    .free = free_memory,
    .copy = copy,
    .fill = fill,
    .stream_create = stream_create,
    .stream_synchronize = end_launches,
    .stream_wait = stream_wait,
    .stream_destroy = stream_destroy,
    .event_create = event_create,
    .event_record = event_record,
    .event_synchronize = event_synchronize,
    .event_elapsed = event_elapsed,
    .event_destroy = event_destroy,
    .load = load,
    .unload = unload,
    .encode_map = encode_map,
    .launch = hl_cpu_launch,
};
