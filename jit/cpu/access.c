/* What the code calls before each ordinary access and division, and the bounds checks that copies share with those. */
#include "cpu/findings.h"

#include <stdalign.h>
#include <string.h>

alignas(HL_ZERO_BYTES) const char hl_zeros[HL_ZERO_BYTES] = {0};

void hl_poison(char *memory, size_t bytes) {
    static const uint64_t junk[] = {HL_POISON, HL_POISON, HL_POISON};
    const char *from = (const char *)junk + (uintptr_t)memory % 2;
    for (; bytes >= 16; bytes -= 16, memory += 16) memcpy(memory, from, 16);
    for (; bytes >= 4; bytes -= 4, memory += 4) memcpy(memory, from, 4);
    for (size_t i = 0; i < bytes; i++) memory[i] = from[i];
}

static const char stay_inside[] = "guard the access, or mask the copy, so that it stays inside the view";

static _Noreturn void out_of_bounds(hl_thread *t, const hl_point *p, const hl_buffer *buffer, uint64_t address, uint64_t bytes) {
    hl_fault fault = {
        .kind = HAUL_FINDING_OUT_OF_BOUNDS, .at = hl_side_of(t, p), .buffer = buffer, .address = address, .mend = stay_inside};
    if (!buffer) {
        fault.mend = "check the address and the extents that haul_view_at or a linked function is given, and that the memory has "
                     "not been freed";
        HL_FAIL(t->cluster, &fault, "%llu bytes at %#llx lie in no memory that the kernel may %s", (unsigned long long)bytes,
                (unsigned long long)address, p->kind == HL_WRITE || p->kind == HL_ATOMIC_WRITE ? "write" : "use");
    }
    hl_text extent = {0};
    hl_name_extent(&extent, buffer);
    hl_report(t->cluster, &fault, "starts an access of %llu bytes that %s: %s", (unsigned long long)bytes,
              hl_within(buffer, address, 1) ? "runs past the end" : "is out of bounds", extent.failed ? "" : extent.data);
    hl_text_release(&extent);
    hl_cluster_stop(t->cluster);
}

void hl_guard_failed(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_text message = {0};
    const char *rest = p->guard->text[0];
    for (uint32_t i = 0; i < p->number; i++) {
        const char *hole = strstr(rest, "{}");
        hl_text_format(&message, "%.*s%lld", (int)(hole - rest), rest, (long long)frame[i]);
        rest = hole + 2;
    }
    hl_fault fault = {.kind = HAUL_FINDING_OUT_OF_BOUNDS,
                      .at = hl_side_of(t, p),
                      .address = (uintptr_t)frame,
                      .mend = p->guard->attr[0] ? stay_inside
                                                : "compute it as an i64; if it is meant to wrap, mask it or compute it unsigned"};
    hl_report(t->cluster, &fault, "%s%s", message.failed ? "" : message.data, rest);
    hl_text_release(&message);
    hl_cluster_stop(t->cluster);
}

void hl_misaligned(hl_thread *t, const hl_point *p, const hl_buffer *buffer, uint64_t address, uint32_t align) {
    hl_fault fault = {.kind = HAUL_FINDING_MISALIGNED,
                      .at = hl_side_of(t, p),
                      .buffer = buffer->name ? buffer : NULL,
                      .address = address,
                      .mend = "correct the index, or take back what the kernel assumes of its alignment"};
    HL_FAIL(t->cluster, &fault, "%s %u bytes past a multiple of %u, and this %s must be aligned to that",
            buffer->name ? "lies" : "the address is", (uint32_t)address & (align - 1), align, p->name);
}

const hl_buffer *hl_search_shared(hl_thread *t, const hl_point *p, uint32_t named, uint32_t address, uint64_t bytes) {
    const hl_run *run = t->cluster->run;
    if (named != HL_NO_BUFFER) {
        if (hl_within(&run->buffers[named], address, bytes)) return &run->buffers[named];
        out_of_bounds(t, p, &run->buffers[named], address, bytes);
    }
    const hl_buffer *arrays = run->buffers + run->signature->params.count;
    for (uint32_t i = 0; i < run->signature->shared.count; i++)
        if (hl_within(&arrays[i], address, bytes)) return &arrays[i];
    out_of_bounds(t, p, NULL, address, bytes);
}

/* The memory that the lowering itself points into, and that no other thread writes. */
static bool is_private(const hl_thread *t, uint64_t address, uint64_t bytes, bool writes, bool named) {
    const hl_run *run = t->cluster->run;
    hl_buffer zeros = {.start = (uintptr_t)hl_zeros, .bytes = HL_ZERO_BYTES};
    hl_buffer implicit = {.start = (uintptr_t)run->implicit_arguments, .bytes = sizeof run->implicit_arguments};
    hl_buffer locals = {.start = (uintptr_t)t->locals, .bytes = run->code->local_bytes};
    if (!writes && hl_within(&zeros, address, bytes)) return true;
    return !named && ((!writes && hl_within(&implicit, address, bytes)) || hl_within(&locals, address, bytes));
}

/* Whether an access that no buffer holds has strayed from one: it writes a view for reading, or lies just off an allocation. */
static bool has_strayed(const hl_run *run, uint64_t address, uint64_t bytes) {
    for (const hl_buffer *buffer = run->buffers; buffer < run->buffers + run->buffer_count; buffer++) {
        if (buffer->array) continue;
        bool is_near = address + bytes > buffer->start - HL_ALLOCATION_MARGIN &&
                       address < buffer->start + buffer->bytes + HL_ALLOCATION_MARGIN;
        if (buffer->param ? hl_within(buffer, address, bytes) : is_near) return true;
    }
    return false;
}

const hl_buffer *hl_search_global(hl_thread *t, const hl_point *p, uint64_t address, uint64_t bytes, bool writes) {
    static const hl_buffer private_memory = {0};
    hl_cluster *c = t->cluster;
    const hl_run *run = c->run;
    if (is_private(t, address, bytes, writes, p->global != HL_NO_BUFFER)) return &private_memory;
    if (p->global != HL_NO_BUFFER) out_of_bounds(t, p, &run->buffers[p->global], address, bytes);
    const hl_buffer *last = c->last_buffer;
    if (last && hl_within(last, address, bytes) && (last->writable || !writes)) return last;
    for (const hl_buffer *buffer = run->buffers; buffer < run->buffers + run->buffer_count; buffer++) {
        if (buffer->array || !hl_within(buffer, address, bytes) || (writes && !buffer->writable)) continue;
        /* An allocation may hold arguments, which know better whether they need a shadow. */
        if (buffer->param || buffer->is_shadowed) c->last_buffer = buffer;
        return buffer;
    }
    if (!has_strayed(run, address, bytes) && hl_host_allows(c, address, bytes, writes)) return &run->host;
    out_of_bounds(t, p, NULL, address, bytes);
}

static HL_IN_FULL char *on_shared(hl_thread *t, const hl_point *p, uint64_t address, uint64_t bytes) {
    hl_cluster *c = t->cluster;
    if (p->carries || (c->run->counts_banks && p->model)) hl_meet(t, p, &(uint64_t){address});
    const hl_buffer *buffer = hl_check_shared(t, p, (uint32_t)address, bytes, p->align);
    if (c->checked) hl_track_shared(t, t->block, buffer, (uint32_t)address, bytes, hl_access_now(t, p, p->kind));
    return t->block->shared + (uint32_t)address;
}

char *hl_on_shared(hl_thread *t, const hl_point *p, uint64_t address, uint64_t bytes) {
    if (!hl_is_clear(t->run, p->shared, address) || bytes > HL_PIECE_BYTES || address & (p->align - 1) || p->carries)
        return on_shared(t, p, address, bytes);
    return t->block->shared + address;
}

static HL_IN_FULL char *on_global(hl_thread *t, const hl_point *p, uint64_t address, uint64_t bytes) {
    const hl_buffer *buffer = hl_check_global(t, p, address, bytes, p->align, p->kind == HL_WRITE);
    if (buffer->watched) hl_track_global(t, buffer, address, bytes, hl_access_now(t, p, p->kind));
    return hl_host(address);
}

char *hl_on_global(hl_thread *t, const hl_point *p, uint64_t address, uint64_t bytes) {
    if (!hl_is_clear(t->run, p->global, address) || bytes > HL_PIECE_BYTES || address & (p->align - 1))
        return on_global(t, p, address, bytes);
    return hl_host(address);
}

char *hl_on_local(hl_thread *t, const hl_point *p, uint64_t address, uint64_t bytes) {
    hl_buffer array = {.start = (uintptr_t)t->locals + p->local_offset, .bytes = p->local_bytes};
    if (hl_within(&array, address, bytes) && !(address & (p->align - 1))) return hl_host(address);
    array.array = p->array;
    array.name = p->array ? p->array->name : "a local array";
    if (!hl_within(&array, address, bytes)) out_of_bounds(t, p, &array, address, bytes);
    hl_misaligned(t, p, &array, address, p->align);
}

/* Other workers may be writing it. */
static uint64_t peek(const void *host, uint32_t bytes) {
    switch (bytes) {
    case 1: return __atomic_load_n((const uint8_t *)host, __ATOMIC_RELAXED);
    case 2: return __atomic_load_n((const uint16_t *)host, __ATOMIC_RELAXED);
    case 4: return __atomic_load_n((const uint32_t *)host, __ATOMIC_RELAXED);
    default: return __atomic_load_n((const uint64_t *)host, __ATOMIC_RELAXED);
    }
}

static bool may_change(const hl_point *p, const void *host, uint64_t operand) {
    if (!p->compares && !p->exchanges) return p->kind == HL_ATOMIC_WRITE;
    return (peek(host, p->bytes) == operand) == p->compares;
}

char *hl_on_atomic(hl_thread *t, const hl_point *p, uint64_t address, uint64_t operand) {
    /* It may be spinning on what another thread has yet to do. */
    bool polls = p->in_loop && p->reads;
    if (polls) hl_yield(t);
    if (p->model) hl_meet(t, p, NULL);
    hl_access_kind kind = p->kind;
    hl_block *block = p->on_peer ? hl_reach_peer(t, p, address) : t->block;
    if (p->on_peer) address = hl_offset_at(address);
    const hl_buffer *buffer = p->in_shared ? hl_check_shared(t, p, (uint32_t)address, p->bytes, p->align)
                                           : hl_check_global(t, p, address, p->bytes, p->align, kind == HL_ATOMIC_WRITE);
    char *host = p->in_shared ? block->shared + (uint32_t)address : hl_host(address);
    if (polls) hl_note_poll(t, p, buffer, p->in_shared ? (uint32_t)address : address, may_change(p, host, operand));
    if (!t->cluster->checked) return host;

    if (p->compares && memcmp(host, &operand, p->bytes) != 0) kind = HL_ATOMIC_READ;
    if (p->reads) hl_atomic_acquire(t, p, host);
    if (p->in_shared) hl_track_shared(t, block, buffer, (uint32_t)address, p->bytes, hl_access_now(t, p, kind));
    else if (buffer->watched) hl_track_global(t, buffer, address, p->bytes, hl_access_now(t, p, kind));
    if (kind == HL_ATOMIC_WRITE) hl_atomic_release(t, p, host);
    return host;
}

uint64_t hl_atomic_extreme(hl_thread *t, const hl_point *p, uint64_t host, uint64_t operand) {
    (void)t;
    void *at = hl_host(host);
    for (;;) {
        uint64_t old = peek(at, p->bytes), kept = hl_extreme(p->bytes == 4 ? HAUL_F32 : HAUL_F64, p->maximises, old, operand);
        if (p->bytes == 4 ? __sync_bool_compare_and_swap((uint32_t *)at, (uint32_t)old, (uint32_t)kept)
                          : __sync_bool_compare_and_swap((uint64_t *)at, old, kept))
            return old;
    }
}

void hl_on_division(hl_thread *t, const hl_point *p, uint64_t fault) {
    if (!fault) return;
    HL_FAIL(t->cluster,
            (&(hl_fault){.kind = HAUL_FINDING_DIVISION,
                         .at = hl_side_of(t, p),
                         .mend = "guard the division with haul_if: haul_select computes both of its values"}),
            "%s", fault & 1 ? "an integer is divided by zero" : "the most negative integer is divided by -1");
}
