/* A launch: works out what the kernel may touch, and shares the grid's clusters among workers. */
#include "cpu/findings.h"
#include "cpu/previous.h"

#include <fenv.h>
#include <setjmp.h>
#include <string.h>

enum {
    DEFAULT_STEP_LIMIT = 1 << 28,
    MODEL_STACK_BYTES = 64 << 10, /* the model runs on the fibers' stacks */
    SHARED_ALIGN = 1024,
    /* A stack and its guard are two mappings, of which Linux allows a process 65530. */
    MAX_STACKS = 1 << 13
};

void hl_block_position(const hl_run *run, uint64_t cluster, uint32_t rank, uint32_t *out_position) {
    for (int axis = 0; axis < 3; axis++) {
        uint32_t size = run->dispatch->native.cluster[axis];
        out_position[axis] = (uint32_t)(cluster % run->cluster_grid[axis]) * size + rank % size;
        cluster /= run->cluster_grid[axis];
        rank /= size;
    }
}

/* A sample leaves out even stretches between pairs of neighbours: faults are likeliest at the grid's ends, and races between
 * neighbours. */
static uint64_t nth_to_run(const hl_run *run, uint64_t n) {
    uint64_t left_out = run->grid_clusters - run->clusters, gaps = (run->clusters - 1) / 2;
    return n + (gaps ? left_out * (n / 2) / gaps : left_out * n);
}

uint64_t hl_cluster_in_turn(const hl_run *run, uint64_t turn) {
    return nth_to_run(run, (run->order_start + turn * run->order_step) % run->clusters);
}

/* A worker */

static void set_up_threads(hl_block *block, const uint32_t *position, hl_clock *clock) {
    hl_cluster *c = block->cluster;
    const hl_run *run = c->run;
    const uint32_t *shape = run->dispatch->native.block, *grid = run->dispatch->native.grid;
    const uint32_t registers[HL_REGISTER_COUNT] = {[HL_REG_BLOCK] = position[0],
                                                   position[1],
                                                   position[2],
                                                   grid[0],
                                                   grid[1],
                                                   grid[2],
                                                   shape[0],
                                                   shape[1],
                                                   shape[2],
                                                   0,
                                                   block->rank,
                                                   run->cluster_blocks};
    if (clock) clock->references += run->block_threads;
    uint32_t x = 0, y = 0, z = 0, index = block->rank * run->block_threads;
    hl_thread *t = block->threads;
    for (hl_warp *w = block->warps; w < block->warps + run->block_warps; w++) {
        for (uint32_t lane = 0, lanes = hl_count_of(w->all); lane < lanes; lane++, t++, index++) {
            memcpy(t->registers, registers, sizeof registers);
            t->run = run;
            t->cluster = c;
            t->block = block;
            t->knows.clock = clock;
            t->knows.own[HL_STEPS] = 1;
            t->warp = w;
            t->index = index;
            t->lane = t->registers[HL_REG_LANE] = lane;
            t->locals = c->locals + index * run->code->local_bytes;
            t->registers[HL_REG_THREAD] = x, t->registers[HL_REG_THREAD + 1] = y, t->registers[HL_REG_THREAD + 2] = z;
            if (++x == shape[0]) x = 0, y++;
            if (y == shape[1]) y = 0, z++;
        }
    }
}

static size_t shared_stride(const hl_run *run) { return (size_t)hl_round_up(run->shared_end, SHARED_ALIGN); }

static void set_up_block(hl_cluster *c, uint32_t rank, hl_clock *clock) {
    const hl_run *run = c->run;
    const uint32_t *grid = run->dispatch->native.grid;
    uint32_t position[3];
    hl_block_position(run, c->number, rank, position);
    uint64_t number = position[0] + grid[0] * (position[1] + (uint64_t)grid[1] * position[2]);
    hl_block *block = &c->blocks[rank];
    *block = (hl_block){.cluster = c,
                        .threads = &c->threads[(size_t)rank * run->block_threads],
                        .warps = &c->warps[(size_t)rank * run->block_warps],
                        .shared = c->shared + rank * shared_stride(run),
                        .rank = rank,
                        .live = run->block_threads,
                        .steps_left = run->options.step_limit,
                        .traced = run->options.flags & HAUL_CHECK_TRACE && number == run->options.trace_block};
    hl_poison(block->shared, run->shared_end);
    if (c->checked) block->shadow = hl_pool_take_zeroed(&c->pool, shared_stride(run) / HL_PAGE_BYTES * sizeof *block->shadow);
    for (uint32_t i = 0; i < run->block_warps; i++) {
        uint32_t first = i * run->warp_size, lanes = (uint32_t)hl_min(run->warp_size, run->block_threads - first);
        uint64_t all = UINT64_MAX >> (HL_MAX_WARP - lanes);
        hl_warp *w = &block->warps[i];
        w->ready = w->all = all;
        w->threads = &block->threads[first];
        w->block = block;
        w->index = i;
    }
    set_up_threads(block, position, clock);
}

/* Its threads are known from the start, and its trips as they are made. */
static uint64_t work_of(const hl_run *run, uint64_t clusters) {
    return hl_tiers_work(run->tiers, clusters * run->cluster_threads, atomic_load(&run->dispatch->progress[HAUL_PROGRESS_TRIPS]));
}

static void set_up_cluster(hl_cluster *c, uint64_t turn) {
    hl_run *run = c->run;
    hl_pool_rewind(&c->pool);
    memset((void *)&c->current, 0, sizeof *c - offsetof(hl_cluster, current));
    /* Assigning each whole struct, which is mostly zeros, would take three times as long. */
    memset(c->threads, 0, run->cluster_threads * sizeof *c->threads);
    memset(c->warps, 0, c->warp_count * sizeof *c->warps);
    c->turn = turn;
    c->entry = run->is_plain ? hl_tiers_choose(run->tiers, work_of(run, run->clusters)) : run->code->entry;
    c->number = hl_cluster_in_turn(run, turn);
    c->live = run->cluster_threads;
    hl_clock *clock = c->checked ? hl_clock_create(c) : NULL;
    if (c->checked) c->clocks.seen = hl_pool_take_zeroed(&c->pool, run->slots * sizeof *c->clocks.seen);
    for (uint32_t rank = 0; rank < run->cluster_blocks; rank++) set_up_block(c, rank, clock);
}

typedef struct worker {
    hl_worker shared;
    hl_cluster clusters[HL_RESIDENT_CLUSTERS];
    hl_cluster *running; /* on whose fiber it is */
    hl_run *run;
    haul_device *device;
    jmp_buf escape;
    pthread_t thread;
    char margin[HL_CACHE_LINES];
} worker;

static _Noreturn void stop_work(worker *w) {
    atomic_store(&w->run->stopped, true);
    if (w->running) hl_cluster_stop(w->running);
    longjmp(w->escape, 1);
}

static void run_out_of_memory(void *context) {
    worker *w = context;
    atomic_store(&w->run->out_of_memory, true);
    stop_work(w);
}

static void ask_for_room(void *context, size_t bytes) {
    worker *w = context;
    if (!hl_take_room(w->run, bytes)) stop_work(w);
}

static char *take_aligned(hl_pool *pool, size_t bytes) {
    char *memory = hl_pool_take(pool, bytes + SHARED_ALIGN);
    return memory + -(uintptr_t)memory % SHARED_ALIGN;
}

static void furnish(worker *w, hl_cluster *c) {
    hl_run *run = c->run = w->run;
    hl_pool *lasting = &w->shared.lasting;
    c->worker = &w->shared;
    c->checked = run->checked;
    if (c->checked && !w->shared.seen) w->shared.seen = hl_pool_take_zeroed(lasting, run->slots * sizeof *w->shared.seen);
    c->pool.owner = lasting->owner;
    c->warp_count = run->cluster_blocks * run->block_warps;
    c->threads = hl_pool_take(lasting, run->cluster_threads * sizeof *c->threads);
    c->warps = hl_pool_take(lasting, c->warp_count * sizeof *c->warps);
    c->blocks = hl_pool_take(lasting, run->cluster_blocks * sizeof *c->blocks);
    c->warp_order = hl_pool_take(lasting, c->warp_count * sizeof *c->warp_order);
    c->shared = take_aligned(lasting, run->cluster_blocks * shared_stride(run));
    c->locals = take_aligned(lasting, run->cluster_threads * run->code->local_bytes);
}

static bool borrow_stacks(const worker *w, hl_cluster *c) {
    if (!c->stacks)
        c->stacks = hl_stacks_borrow(w->device, w->run->cluster_threads,
                                     w->run->code->frame_bytes + HL_SPARE_FRAME_BYTES + MODEL_STACK_BYTES);
    return c->stacks != NULL;
}

/* Moves the first seat behind those that have clusters. */
static void send_to_back(hl_worker *w) {
    hl_cluster *c = w->seats[0];
    for (uint32_t i = 1; i < w->residents; i++) w->seats[i - 1] = w->seats[i];
    w->seats[w->residents - 1] = c;
}

/* Puts the run's next cluster in the first free seat, and gives it the next turn. False if none is left. */
static bool admit(worker *w) {
    hl_cluster *c = w->shared.seats[w->shared.residents];
    uint64_t turn = atomic_fetch_add(&w->run->started, 1);
    if (turn >= w->run->clusters) return false;
    if (!c->run) furnish(w, c);
    set_up_cluster(c, turn);
    hl_cluster_begin(c);
    for (uint32_t i = w->shared.residents++; i > 0; i--) w->shared.seats[i] = w->shared.seats[i - 1];
    w->shared.seats[0] = c;
    return true;
}

static void give_up_seats(hl_run *run, uint32_t count) {
    (void)pthread_mutex_lock(&run->lock);
    run->seats -= count;
    (void)pthread_mutex_unlock(&run->lock);
}

/* Admits a cluster beside those that wait, if the device has room. */
static void admit_another(worker *w) {
    hl_run *run = w->run;
    if (!hl_unstarted(run)) return;
    (void)pthread_mutex_lock(&run->lock);
    bool room = hl_has_room(run);
    run->seats += room;
    (void)pthread_mutex_unlock(&run->lock);
    if (!room) return;
    /* That is an error only if the kernel turns out to need the seat. */
    bool has_stacks = borrow_stacks(w, w->shared.seats[w->shared.residents]);
    if (!has_stacks) atomic_store(&run->short_of_stacks, true);
    if (!has_stacks || !admit(w)) give_up_seats(run, 1);
}

/* Ends the cluster whose turn it is. */
static void retire(worker *w) {
    hl_cluster *c = w->shared.seats[0];
    hl_cluster_end(c);
    send_to_back(&w->shared);
    w->shared.residents--;
    if (c->live) atomic_store(&w->run->faulted, true);
    else if (w->run->footprint) hl_footprints_retire(c);
    atomic_fetch_add(&w->run->ended, 1);
    if (w->shared.residents) give_up_seats(w->run, 1);
    if (!c->live) hl_add_progress(w->run, HAUL_PROGRESS_BLOCKS_DONE, (uint64_t)(1 + c->cancelled) * w->run->cluster_blocks);
    for (uint32_t rank = 0; rank < w->run->cluster_blocks; rank++) {
        hl_add_progress(w->run, HAUL_PROGRESS_TRIPS, c->blocks[rank].trips);
        if (c->blocks[rank].traced) hl_trace_write(c);
    }
}

static void run_clusters(worker *w) {
    const hl_run *run = w->run;
    while (!hl_is_stopped(run) && (w->shared.residents || admit(w))) {
        hl_cluster *c = w->running = w->shared.seats[0];
        hl_cluster_run(c);
        w->running = NULL;
        if (hl_is_stopped(run)) break;
        hl_atomics_publish(c);
        if (!c->paused) {
            retire(w);
            continue;
        }
        send_to_back(&w->shared);
        admit_another(w);
    }
}

static void *work(void *argument) {
    worker *w = argument;
    hl_pages *pages = &w->shared.pages;
    w->shared.lasting.owner = (hl_pool_owner){run_out_of_memory, ask_for_room, w};
    hl_pages_set_owner(pages, w->shared.lasting.owner);
    pages->spare = w->run->spare_bytes;
    for (uint32_t i = 0; i < HL_RESIDENT_CLUSTERS; i++) w->shared.seats[i] = &w->clusters[i];
    /* The caller may flush subnormals or round another way, and a GPU would not. */
    fenv_t callers;
    (void)fegetenv(&callers);
    (void)fesetenv(FE_DFL_ENV);
    if (!setjmp(w->escape)) run_clusters(w);
    while (w->shared.residents) retire(w);
    (void)fesetenv(&callers);
    for (hl_cluster *c = w->clusters; c < w->clusters + HL_RESIDENT_CLUSTERS; c++) {
        hl_pool_release(&c->pool);
        if (c->stacks) hl_stacks_return(w->device, c->stacks);
    }
    hl_pool_release(&w->shared.lasting);
    hl_pages_release(pages);
    hl_text_release(&w->shared.mappings);
    return NULL;
}

/* The caller is the first worker. Others that cannot be had only make the run slower. */
static bool run_workers(hl_run *run, haul_device *device) {
    bool alone = run->checked || run->counts_banks || run->options.flags & HAUL_CHECK_TRACE || run->code->flags & HL_MODEL_PRINTS;
    uint32_t wanted = alone ? 1 : (uint32_t)hl_min(device->info.multiprocessors, hl_max(MAX_STACKS / run->cluster_threads, 1));
    if (wanted > run->clusters) wanted = (uint32_t)run->clusters;
    run->seats = wanted;
    worker *workers = hl_malloc(wanted * sizeof *workers);
    uint32_t count = 0;
    for (; workers && count < wanted; count++) {
        worker *w = &workers[count];
        w->run = run;
        w->device = device;
        if (!borrow_stacks(w, w->clusters)) break;
        if (count == 0 || pthread_create(&w->thread, NULL, work, w) == 0) continue;
        hl_stacks_return(device, w->clusters->stacks);
        break;
    }
    give_up_seats(run, wanted - count);
    if (count) work(workers);
    for (uint32_t i = 1; i < count; i++) (void)pthread_join(workers[i].thread, NULL);
    if (run->is_plain) atomic_fetch_add(&run->tiers->work, work_of(run, atomic_load(&run->ended)));
    hl_free(workers);
    return count > 0 && !atomic_load(&run->out_of_memory);
}

/* The run */

static hl_buffer argument_buffer(const hl_param *param, const hl_argument *argument) {
    hl_buffer buffer = {.name = param->info.name, .param = param, .argument = argument};
    if (param->info.kind == HAUL_PARAM_SCALAR) return buffer;
    int64_t size = haul_type_size(param->info.type), lowest = 0, highest = 0;
    bool empty = false;
    for (uint32_t dim = 0; dim < param->info.rank; dim++) empty |= argument->shape[dim] == 0;
    for (uint32_t dim = 0; !empty && dim < param->info.rank; dim++)
        *(argument->strides[dim] < 0 ? &lowest : &highest) += (argument->shape[dim] - 1) * argument->strides[dim];
    buffer.start = (uintptr_t)argument->data + (uint64_t)(lowest * size);
    buffer.bytes = empty ? 0 : (uint64_t)((highest - lowest + 1) * size);
    buffer.writable = param->info.access & HAUL_WRITE;
    return buffer;
}

static void watch(const hl_run *run, hl_buffer *buffer, bool may_be_written) {
    buffer->is_shadowed = run->checked && may_be_written;
    buffer->watched = buffer->is_shadowed || run->footprint;
}

/* The launch has checked that no written view overlaps another unless both say that they may, so the rest need no shadow. */
static bool list_buffers(hl_run *run, haul_device *device) {
    const hl_signature *signature = run->signature;
    uint32_t params = signature->params.count, named = params + signature->shared.count;
    run->buffers = hl_list_allocations(device, named, &run->buffer_count);
    if (!run->buffers) return false;
    bool anywhere = run->code->writes_anywhere;
    for (uint32_t i = named; i < run->buffer_count; i++) watch(run, &run->buffers[i], anywhere);
    run->host = (hl_buffer){.bytes = INT64_MAX, .name = "host", .writable = true};
    watch(run, &run->host, anywhere);
    for (uint32_t i = 0; i < params; i++) {
        const hl_param *param = &signature->params.items[i];
        run->buffers[i] = argument_buffer(param, &run->dispatch->arguments[i]);
        watch(run, &run->buffers[i], anywhere || param->info.access & (HAUL_WRITE | HAUL_MAY_OVERLAP));
    }
    run->shared_end = HL_SHARED_BASE;
    for (uint32_t i = 0; i < signature->shared.count; i++) {
        const hl_array *array = &signature->shared.items[i];
        bool dynamic = array->shape[0] == HAUL_DYNAMIC;
        uint32_t bytes = dynamic ? (uint32_t)hl_max((int64_t)run->dispatch->total_shared_bytes - array->offset, 0) : array->bytes;
        run->buffers[params + i] =
            (hl_buffer){.start = HL_SHARED_BASE + array->offset, .bytes = bytes, .name = array->name, .array = array};
        run->shared_end = (uint32_t)hl_max(run->shared_end, HL_SHARED_BASE + array->offset + bytes);
        if (array->element == HAUL_MBARRIER) run->block_mbarriers += bytes / 8;
    }
    return true;
}

/* Shared memory has them only in a plain run. */
static bool list_clearings(hl_run *run) {
    uint32_t named = run->signature->params.count + run->signature->shared.count;
    run->clearings = hl_malloc((named + 1) * sizeof *run->clearings);
    for (uint32_t i = 0; run->clearings && i < named; i++) {
        const hl_buffer *buffer = &run->buffers[i];
        if (buffer->array ? run->is_plain : !buffer->watched)
            run->clearings[i + 1] = hl_clearing_of(buffer->start, buffer->bytes);
    }
    return run->clearings != NULL;
}

static void lay_out_clocks(hl_run *run) {
    static const uint32_t needs[HL_OWN_TIMELINES] = {[HL_COPIES] = HL_MODEL_COPIES,
                                                     [HL_STORE_READS] = HL_MODEL_STORES | HL_MODEL_ASYNC_PROXY,
                                                     [HL_STORES] = HL_MODEL_STORES,
                                                     [HL_PRODUCTS] = HL_MODEL_PRODUCTS,
                                                     [HL_CELL_OPS] = HL_MODEL_CELLS,
                                                     [HL_FENCED_STEPS] = HL_MODEL_ASYNC_PROXY,
                                                     [HL_FENCED_COPIES] = HL_MODEL_ASYNC_PROXY | HL_MODEL_COPIES};
    for (hl_timeline timeline = HL_STEPS; timeline < HL_OWN_TIMELINES; timeline++) {
        if (needs[timeline] & ~run->code->flags) continue;
        run->first_slot[timeline] = run->timeline_count * run->cluster_threads;
        run->timelines[run->timeline_count++] = timeline;
    }
    run->first_slot[HL_PHASES] = run->timeline_count * run->cluster_threads;
    uint32_t mbarriers = run->cluster_blocks * run->block_mbarriers;
    run->fenced_phases = (HL_MODEL_SENDS | HL_MODEL_ASYNC_PROXY) & ~run->code->flags ? 0 : mbarriers;
    run->slots = (uint32_t)hl_round_up(run->first_slot[HL_PHASES] + mbarriers + run->fenced_phases, HL_SLOT_UNIT);
}

static uint64_t greatest_divisor(uint64_t a, uint64_t b) { return b ? greatest_divisor(b, a % b) : a; }

static void choose_order(hl_run *run) {
    uint64_t seed = run->options.seed, state = seed;
    run->order_start = seed == 0 ? 0 : seed == 1 ? run->clusters - 1 : hl_mix(&state) % run->clusters;
    run->order_step = seed == 0 ? 1 : seed == 1 ? run->clusters - 1 : hl_mix(&state) % run->clusters;
    while (greatest_divisor(run->order_step, run->clusters) != 1) run->order_step++;
}

static bool runs_block(const hl_run *run, uint64_t number) {
    const haul_native_launch *native = &run->dispatch->native;
    uint64_t cluster = 0, step = 1, n = 0;
    for (int axis = 0; axis < 3; number /= native->grid[axis], step *= run->cluster_grid[axis++])
        cluster += number % native->grid[axis] / native->cluster[axis] * step;
    while (nth_to_run(run, n) < cluster && n + 1 < run->clusters) n++;
    return nth_to_run(run, n) == cluster;
}

static haul_status plan(hl_run *run, haul_function *function, void *stream, haul_diag **out_diag) {
    const haul_native_launch *native = &run->dispatch->native;
    const haul_target *target = &run->target->info;
    if (run->dispatch->checks) run->options = *run->dispatch->checks;
    if (!run->options.step_limit) run->options.step_limit = DEFAULT_STEP_LIMIT;
    run->checked = !(run->options.flags & HAUL_CHECK_OFF);
    run->is_plain = run->options.flags == HAUL_CHECK_OFF;
    run->early = run->options.flags & HAUL_CHECK_EARLY_COPIES;
    run->counts_banks = run->options.flags & HAUL_CHECK_BANK_CONFLICTS;
    run->lockstep = target->vendor == HAUL_VENDOR_AMD;
    run->warp_size = target->warp_size;
    run->block_threads = native->block[0] * native->block[1] * native->block[2];
    run->block_warps = (run->block_threads + run->warp_size - 1) / run->warp_size;
    run->cluster_blocks = native->cluster[0] * native->cluster[1] * native->cluster[2];
    run->cluster_threads = run->cluster_blocks * run->block_threads;
    run->clusters = 1;
    for (int axis = 0; axis < 3; axis++) {
        /* The block's shape follows the grid's, in halves of words. */
        run->implicit_arguments[axis] = native->grid[axis];
        run->implicit_arguments[3 + axis / 2] |= native->block[axis] << 16 * (axis % 2);
        run->cluster_grid[axis] = native->grid[axis] / native->cluster[axis];
        run->clusters *= run->cluster_grid[axis];
        if (run->clusters > UINT32_MAX)
            return hl_fail(out_diag, HAUL_ERROR_LIMIT,
                           "the CPU device runs fewer than 2^32 blocks, and the grid is %u x %u x %u; try a smaller problem",
                           native->grid[0], native->grid[1], native->grid[2]);
    }
    uint64_t blocks = run->clusters * run->cluster_blocks;
    if (run->options.flags & HAUL_CHECK_TRACE && run->options.trace_block >= blocks)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT,
                       "trace_block is %llu, but the grid has %llu blocks; give a number below that",
                       (unsigned long long)run->options.trace_block, (unsigned long long)blocks);
    run->grid_clusters = run->clusters;
    if (run->options.sample_blocks && run->options.sample_blocks < blocks)
        run->clusters = (run->options.sample_blocks + run->cluster_blocks - 1) / run->cluster_blocks;
    if (run->options.flags & HAUL_CHECK_TRACE && hl_is_sample(run) && !runs_block(run, run->options.trace_block))
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "trace_block is %llu, which the sample leaves out; it always has block 0",
                       (unsigned long long)run->options.trace_block);
    choose_order(run);

    if (run->counts_banks) run->bank_counts = hl_malloc(run->code->points.count * sizeof *run->bank_counts);
    if ((run->counts_banks && !run->bank_counts) || !hl_footprints_begin(run, function, stream) ||
        !list_buffers(run, function->device) || !list_clearings(run))
        return hl_fail_memory(out_diag);
    lay_out_clocks(run);
    if (run->checked && run->slots > HL_MAX_SLOTS)
        return hl_fail(
            out_diag, HAUL_ERROR_LIMIT,
            "a cluster of %u threads and %u mbarriers is more than the checker can follow; declare fewer, or set HAUL_CHECK_OFF",
            run->cluster_threads, run->cluster_blocks * run->block_mbarriers);
    atomic_store(&run->dispatch->progress[HAUL_PROGRESS_BLOCKS], blocks);
    atomic_store(&run->dispatch->progress[HAUL_PROGRESS_BLOCKS_TO_RUN], run->clusters * run->cluster_blocks);
    return hl_check_room(run, out_diag);
}

static haul_status deliver(hl_run *run, haul_diag **out_diag) {
    hl_cpu_results *results = *run->dispatch->results = hl_malloc(sizeof *results);
    if (!results || run->output.failed || run->trace.failed) return hl_fail_memory(out_diag);
    results->output = run->output;
    results->trace = run->trace;
    run->output = run->trace = (hl_text){0};
    if (run->counts_banks && !hl_banks_deliver(run, results)) return hl_fail_memory(out_diag);
    if (!atomic_exchange(run->dispatch->interrupt, false)) return hl_findings_deliver(run, results, out_diag);
    /* What was found until then can still be read. */
    (void)hl_findings_deliver(run, results, NULL);
    return hl_fail(out_diag, HAUL_ERROR_INTERRUPTED, "the launch of '%s' was interrupted", run->signature->name);
}

haul_status hl_cpu_launch(haul_function *function, const hl_dispatch *dispatch, void *stream, haul_diag **out_diag) {
    hl_cpu_results_destroy(*dispatch->results);
    *dispatch->results = NULL;
    hl_tiers *tiers = function->module;
    hl_run run = {.tiers = tiers,
                  .code = tiers->first,
                  .target = function->program->unit.target,
                  .signature = &function->program->unit.signature,
                  .dispatch = dispatch,
                  .lock = PTHREAD_MUTEX_INITIALIZER};
    haul_status status = plan(&run, function, stream, out_diag);
    if (status == HAUL_OK) status = run_workers(&run, function->device) ? deliver(&run, out_diag) : hl_fail_memory(out_diag);
    hl_footprints_end(&run, function->device, stream);
    hl_findings_release(&run.findings);
    haul_diag_destroy(run.surrender);
    hl_text_release(&run.output);
    hl_text_release(&run.trace);
    hl_free(run.buffers);
    hl_free(run.clearings);
    hl_free(run.bank_counts);
    (void)pthread_mutex_destroy(&run.lock);
    return status;
}
