#include "analysis/access.h"

#include "haul/memory.h"
#include "target/target.h"

enum { MOST_COMPARISONS = 1 << 17, COMPARISONS_FOR_EACH_SITE = 32 };

/* The one thread that issues bulk and tensor copies. */
static const hl_owner leader;

static uint32_t copy_access(const hl_buffers *buffers, const hl_op *op, const hl_op *operand) {
    const hl_tile_copy *copy = op->copy;
    bool is_tile = operand->view->space == HL_SPACE_SHARED, by_proxy = copy->engine & HL_MBARRIER_ENGINES;
    uint32_t bits = copy->engine == HAUL_ENGINE_REGISTERS || !is_tile ? 0 : copy->loads ? HL_LOADING : HL_STORING | HL_SENDING;
    bool gathers_changing_rows = op->code == HL_GATHER_TILE && hl_is_read_and_written(buffers, op->args[2]);
    if (!copy->loads || hl_is_read_and_written(buffers, op->args[1]) || gathers_changing_rows) bits |= HL_EXPOSED;
    if (!is_tile && !copy->loads && by_proxy) return bits | HL_WRITTEN | HL_BY_PROXY;
    if (is_tile != copy->loads) return bits | HL_TILE_READ | (by_proxy ? HL_BY_PROXY : HL_UNFENCED_READ);
    return bits | HL_TILE_WRITTEN | (by_proxy ? HL_BY_PROXY : 0) | (hl_threads_fill(copy) ? HL_UNFENCED_WRITE : 0);
}

static uint32_t users_access(const hl_op *op, uint32_t index) {
    bool writes = (index == 0 || hl_is_escape(op)) && hl_effects(op) & HL_IS_WRITES;
    if (hl_effects(op) & HL_IS_ASYNC)
        return (writes ? HL_COPY_WRITES : HL_COPY_READS) | (hl_op_table[op->code].needs & HL_HAS_BULK ? HL_BY_PROXY : 0);
    return writes ? HL_WRITTEN | HL_UNFENCED_WRITE : HL_READ | HL_UNFENCED_READ;
}

static uint32_t product_access(const hl_op *op, uint32_t index) {
    bool is_async = op->marks & HL_MARK_ASYNC;
    uint32_t multiplies = is_async ? HL_MULTIPLYING : 0;
    if (op->args[index]->view->space == HL_SPACE_ACCUMULATOR) return is_async ? HL_CHAINS | HL_MULTIPLYING : HL_TILE_WRITTEN;
    return HL_TILE_READ | multiplies | (is_async ? HL_BY_PROXY : HL_UNFENCED_READ);
}

/* To replace cells that other warps have had is like a product, in that those warps must be done with them. */
static uint32_t cells_access(const hl_op *op, const hl_op *accumulator) {
    if (!hl_is_in_cells(accumulator)) return 0;
    return HL_CELLS_TOUCHED | (op->code == HL_PUT && accumulator->home->is_contested ? HL_CHAINS : 0);
}

/* Any other tile op is done by all threads: it may write its first operand, and reads the rest. */
static uint32_t access_of(const hl_buffers *buffers, const hl_op *op, uint32_t index) {
    hl_space space = op->args[index]->view->space;
    if (op->code == HL_MMA) return product_access(op, index);
    if (op->code == HL_LEND || op->code == HL_RECLAIM) return HL_TILE_READ | (op->code == HL_LEND ? HL_BY_PROXY : 0);
    if (space == HL_SPACE_ACCUMULATOR) return HL_TILE_WRITTEN | cells_access(op, op->args[index]->view->root);
    if (hl_is_tile_copy(op)) return copy_access(buffers, op, op->args[index]);
    if (!(hl_effects(op) & HL_IS_BLOCKWIDE)) return users_access(op, index);
    if (op->code == HL_FOLD) return HL_TILE_READ | HL_TILE_WRITTEN | HL_UNFENCED;
    bool writes = index == 0 && hl_effects(op) & HL_IS_WRITES;
    return (writes ? HL_TILE_WRITTEN | HL_UNFENCED_WRITE : HL_TILE_READ | HL_UNFENCED_READ) |
           (space == HL_SPACE_GLOBAL ? HL_EXPOSED : 0);
}

bool hl_may_end_copies(const hl_op *op) {
    switch (op->code) {
    case HL_WAIT:
    case HL_WAIT_READ:
    case HL_WAIT_GROUPS:
    case HL_WAIT_STORE_GROUPS:
    case HL_WAIT_STORE_GROUPS_READ:
    case HL_MBAR_WAIT:
    case HL_MBAR_WAIT_STATE:
    case HL_MBAR_TEST:
    case HL_MBAR_TEST_STATE: return true;
    default: return hl_is_escape(op);
    }
}

/* What one of the user's ops does to a buffer without naming it. Every thread takes part in a cluster's barrier. */
static uint32_t implied_access(const hl_op *op, const hl_buffer *buffer) {
    uint32_t bits = hl_may_end_copies(op) ? HL_AWAITS : 0;
    if (hl_releases(op)) bits |= HL_RELEASES | (op->code == HL_CLUSTER_ARRIVE ? 0 : HL_SPEAKS_FOR_BLOCK);
    if (hl_releases(op) && (buffer->gets_users_multicast || buffer->is_open_to_peers)) bits |= HL_HANDS_OVER;
    bool acquires = hl_acquires(op) || (buffer->is_open_to_peers && op->code >= HL_MBAR_WAIT && op->code <= HL_MBAR_TEST_STATE);
    if (acquires && op->code != HL_CLUSTER_WAIT) bits |= HL_ACQUIRED;
    if (acquires) bits |= HL_UNFENCED_ELSEWHERE;
    return bits | (hl_is_escape(op) && buffer->is_open_to_assembly ? users_access(op, 0) : 0);
}

/* A ring orders its own accesses. */
static bool accesses_memory(const hl_op *op) {
    return hl_effects(op) & (HL_IS_READS | HL_IS_WRITES) && op->code != HL_GET && op->code != HL_REUSE &&
           !(op->marks & HL_MARK_OF_RING);
}

static hl_site *new_site(hl_arena *arena, const hl_op *op, uint32_t index, const hl_buffer *buffer, bool is_used) {
    enum { KINDS = HAUL_ATOMIC_EXCHANGE + 1 };
    bool by_engine = op->code == HL_COMBINE_TILE; /* whose proxy is not that of the threads' atomics */
    int64_t how = index ? 0 : by_engine ? op->attr[1] : op->code == HL_ATOMIC || op->code == HL_WRITE_TILE ? op->attr[0] : 0;
    hl_site *site = HL_NEW(arena, hl_site, 1);
    *site = (hl_site){op, op->args[index], buffer, users_access(op, index) & (HL_WRITTEN | HL_COPY_WRITES) ? HL_WRITTEN : HL_READ,
                      .elements = hl_footprint_of(arena, op, op->args[index])};
    if (how && how != HAUL_ATOMIC_EXCHANGE && !is_used) {
        site->kind = HL_UPDATED;
        site->update = (uint32_t)how + KINDS * ((by_engine && op->copy && op->copy->engine & HL_MBARRIER_ENGINES) +
                                                2 * (uint32_t)site->place->view->element);
    }
    return site;
}

hl_accesses hl_find_accesses(hl_facts *facts) {
    const haul_kernel *k = facts->k;
    hl_buffers buffers = hl_find_buffers(k, facts->arena);
    hl_accesses all = {{.facts = facts, .threads = hl_block_threads(k)},
                       buffers,
                       HL_NEW(facts->arena, hl_site *, HL_SITES_OF_OP * (size_t)k->op_count),
                       HL_NEW(facts->arena, bool, buffers.list.count),
                       MOST_COMPARISONS};
    bool *is_used = HL_NEW(facts->arena, bool, k->op_count);
    HL_WALK (op, &k->body)
        for (uint32_t i = 0; i < op->argc; i++) is_used[op->args[i]->id] = true;
    HL_WALK (op, &k->body)
        for (uint32_t i = 0; i < HL_SITES_OF_OP && i < op->argc && accesses_memory(op); i++) {
            const hl_buffer *buffer = hl_buffer_of(&buffers, op->args[i]);
            if (!buffer || hl_is_accumulator(buffer)) continue;
            all.sites[HL_SITES_OF_OP * op->id + i] = new_site(facts->arena, op, i, buffer, is_used[op->id]);
            all.comparisons += COMPARISONS_FOR_EACH_SITE;
            all.is_changed[buffer->index] |= i == 0 && (hl_effects(op) & (HL_IS_WRITES | HL_IS_BLOCKWIDE)) == HL_IS_WRITES;
        }
    return all;
}

hl_site *hl_site_of(const hl_accesses *all, const hl_op *op, uint32_t index) {
    return op->id < all->buffers.ids && index < HL_SITES_OF_OP ? all->sites[HL_SITES_OF_OP * op->id + index] : NULL;
}

void hl_add_sites(const hl_accesses *all, const hl_op *op, hl_site_list *sites) {
    for (uint32_t i = 0; i < HL_SITES_OF_OP; i++)
        if (hl_site_of(all, op, i)) HL_PUSH(all->owners.facts->arena, *sites, hl_site_of(all, op, i));
}

static bool is_alone(hl_accesses *all, hl_site *site, const hl_site_list *others) {
    for (uint32_t i = 0; i < others->count; i++)
        if (!hl_may_compare(all) || hl_may_collide(all, site, others->items[i], &site->op->kernel->body)) return false;
    return true;
}

hl_buffer_list *hl_find_lone_accesses(hl_accesses *all) {
    hl_arena *arena = all->owners.facts->arena;
    hl_buffer_list *contested = HL_NEW(arena, hl_buffer_list, all->buffers.list.count);
    hl_site_list sites = {0}, *of_buffer = HL_NEW(arena, hl_site_list, all->buffers.list.count);
    bool has_assembly = false;
    HL_WALK (op, &all->owners.facts->k->body) {
        hl_add_sites(all, op, &sites);
        has_assembly |= hl_is_escape(op) && hl_effects(op) & (HL_IS_READS | HL_IS_WRITES);
    }
    for (uint32_t i = 0; i < sites.count; i++) HL_PUSH(arena, of_buffer[sites.items[i]->buffer->index], sites.items[i]);
    for (uint32_t i = 0; i < sites.count; i++) {
        hl_site *site = sites.items[i];
        const hl_buffer *buffer = site->buffer;
        if (!hl_is_global(buffer)) continue;
        site->is_alone = !(has_assembly && buffer->is_open_to_assembly) && is_alone(all, site, &of_buffer[buffer->index]);
        if (site->is_alone || !hl_is_tile_store(site->op) || site->op->copy->engine == HAUL_ENGINE_REGISTERS) continue;
        hl_buffer_list *views = &contested[hl_buffer_of(&all->buffers, site->op->args[1])->index];
        uint32_t at = 0;
        while (at < views->count && views->items[at] != buffer) at++;
        if (at == views->count) HL_PUSH(arena, *views, buffer);
    }
    return contested;
}

hl_history hl_sent_store(bool by_one_thread) {
    return by_one_thread ? (hl_history){.bits = HL_WRITTEN, .owner = &leader} : (hl_history){.bits = HL_TILE_WRITTEN};
}

void hl_add_accesses(hl_accesses *all, const hl_op *op, hl_history *accesses) {
    if (!accesses_memory(op)) return;
    for (uint32_t i = 0; (hl_may_end_copies(op) || hl_releases(op) || hl_acquires(op)) && i < all->buffers.list.count; i++)
        hl_merge_history(&accesses[i], (hl_history){.bits = implied_access(op, all->buffers.list.items[i])});
    for (uint32_t i = 0; i < op->argc; i++) {
        const hl_buffer *buffer = hl_buffer_of(&all->buffers, op->args[i]);
        if (!buffer) continue;
        hl_site *site = hl_site_of(all, op, i);
        hl_history access = {.bits = access_of(&all->buffers, op, i) | (buffer->is_open_to_peers ? HL_EXPOSED : 0)};
        if (site && site->update) access = (hl_history){.bits = (access.bits & ~HL_CHANGED) | HL_UPDATED, .update = site->update};
        if (site && site->is_alone) access.bits &= HL_EXPOSED;
        else if (hl_is_tile_store(op)) access.owner = &leader;
        else if (site) access.owner = access.copy_owner = hl_owner_at(all, site);
        hl_merge_history(&accesses[buffer->index], access);
    }
}

bool hl_merge_history(hl_history *into, hl_history from) {
    hl_history before = *into;
    if (from.bits & HL_BY_USER) into->owner = !(into->bits & HL_BY_USER) || into->owner == from.owner ? from.owner : NULL;
    if (from.bits & HL_BY_COPIES)
        into->copy_owner = !(into->bits & HL_BY_COPIES) || into->copy_owner == from.copy_owner ? from.copy_owner : NULL;
    if (from.bits & HL_UPDATED) into->update = !(into->bits & HL_UPDATED) || into->update == from.update ? from.update : 0;
    into->bits |= from.bits;
    return into->bits != before.bits || into->update != before.update || into->owner != before.owner ||
           into->copy_owner != before.copy_owner;
}

hl_history hl_with_copies_ended(hl_history h) {
    uint32_t bits = (h.bits & HL_COPY_WRITES ? HL_WRITTEN | HL_UNFENCED_WRITE : 0) |
                    (h.bits & HL_COPY_READS ? HL_READ | HL_UNFENCED_READ : 0);
    hl_merge_history(&h, (hl_history){.bits = bits, .owner = h.copy_owner});
    return h;
}

static bool repeats_in(const hl_owner *owner, const hl_op *construct) {
    const hl_op *around = owner && owner->scope ? hl_loop_around(owner->scope) : NULL;
    while (around && around != construct) around = around->parent->owner;
    return around;
}

void hl_forget_trips(hl_history *h, const hl_op *construct) {
    if (repeats_in(h->owner, construct)) h->owner = NULL;
    if (repeats_in(h->copy_owner, construct)) h->copy_owner = NULL;
}

uint32_t hl_conflicts_of(hl_history access, hl_history state) {
    access = hl_with_copies_ended(access);
    uint32_t others = access.owner && access.owner == state.owner ? 0 : HL_BY_USER, conflicts = 0;
    if (access.bits & HL_READ) conflicts |= (others & ~HL_READ) | HL_TILE_WRITTEN;
    uint32_t commuting = access.update && access.update == state.update ? HL_UPDATED : 0;
    if (access.bits & HL_UPDATED) conflicts |= (others & ~commuting) | HL_TILE_READ | HL_TILE_WRITTEN;
    if (access.bits & HL_WRITTEN) conflicts |= others | HL_TILE_READ | HL_TILE_WRITTEN;
    if (access.bits & HL_TILE_READ) conflicts |= HL_CHANGED;
    if (access.bits & HL_TILE_WRITTEN) conflicts |= HL_UNSHARED;
    if (access.bits & HL_HANDS_OVER) conflicts |= HL_UNSHARED | HL_UNFENCED;
    if (access.bits & HL_CELLS_TOUCHED) conflicts |= HL_CELLS_AWAITED;
    if (access.bits & HL_CHAINS) conflicts |= HL_CELLS_TOUCHED;
    if (access.bits & HL_EXPOSED) conflicts |= HL_ACQUIRED;
    if (access.bits & HL_EXPOSED && access.bits & HL_BY_PROXY) conflicts |= HL_UNFENCED_ELSEWHERE;
    if (access.bits & HL_SPEAKS_FOR_BLOCK) conflicts |= HL_EXPOSED;
    if (access.bits & HL_BY_PROXY) conflicts |= access.bits & HL_CHANGED ? HL_UNFENCED : HL_UNFENCED_WRITE;
    return conflicts & state.bits;
}
