/* The warpgroup instructions of sm_90: wgmma and setmaxnreg.
 *
 * Each warp computes its own 16 rows of a wgmma when it issues it. For the checker its reads go through the asynchronous proxy
 * and last until that warp's wait, and one warp's wait says nothing of the other three. The operands are read from the assembly's
 * text, and their places from the descriptors, as the PTX ISA defines them.
 *
 * Its sums, and a left operand that lies in registers, are the product's own from a wgmma.fence until that wait. The lowering
 * numbers each set of such registers, lists a product's sets after its text, and tells the model of each other use of one. */
#include "cpu/findings.h"
#include "cpu/matrix.h"

#include <stdlib.h>
#include <string.h>

enum { DEPTH_BYTES = 32, WARP_ROWS = 16, GROUP_WARPS = 4, UNIT = 16, CORE_ROWS = 8, SWIZZLE_ROW = 128 };

hl_shared_operand hl_decode_operand(uint64_t descriptor, uint32_t swizzle, bool transposed, uint32_t size) {
    enum { FIELD = 0x3fff };
    return (hl_shared_operand){(descriptor & FIELD) * UNIT,
                               (descriptor >> 16 & FIELD) * UNIT,
                               (descriptor >> 32 & FIELD) * UNIT,
                               swizzle,
                               size,
                               transposed};
}

/* The ISA's canonical layouts. */
uint32_t hl_operand_address(const hl_shared_operand *o, uint32_t line, uint32_t k) {
    uint32_t span = o->swizzle, address = o->start;
    bool plain = span == UNIT;
    if (o->transposed)
        address += o->size * line % span + o->size * line / span * (plain ? o->stride : o->leading) + k % CORE_ROWS * span +
                   k / CORE_ROWS * (plain ? o->leading : o->stride);
    else address += line % CORE_ROWS * span + line / CORE_ROWS * o->stride + k * o->size / UNIT * (plain ? o->leading : UNIT);
    return address ^ (address / SWIZZLE_ROW * UNIT & (span - 1));
}

/* Where an operand's lines go: element (line, k) to its cell line * line_step + k * k_step. */
typedef struct lines {
    uint32_t side, first, count;
    size_t line_step, k_step;
} lines;

static void read_operand(const hl_product *x, hl_warp *w, const hl_point *p, const hl_shared_operand *o, uint32_t named,
                         lines to) {
    hl_thread *t = w->threads;
    hl_access access = hl_access_queued(t, p, HL_READ, HL_PRODUCTS, w->products.latest);
    access.async_proxy = true;
    uint32_t each = x->depth * UNIT / DEPTH_BYTES;
    for (uint32_t line = 0; line < to.count; line += o->transposed ? each : 1) {
        for (uint32_t k = 0; k < x->depth; k += o->transposed ? 1 : each) {
            uint32_t address = hl_operand_address(o, to.first + line, k);
            /* An operand lies in one array. */
            const hl_buffer *buffer = hl_search_shared(t, p, named, address, UNIT);
            named = (uint32_t)(buffer - t->cluster->run->buffers);
            if (t->cluster->checked) hl_track_shared(t, w->block, buffer, address, UNIT, access);
            hl_widen_elements(x, to.side, line * to.line_step + k * to.k_step, o->transposed ? to.line_step : to.k_step,
                              w->block->shared + address, each);
        }
    }
}

/* What follows the sums in "{sums}, left, right, scale-d[, scale-a, scale-b[[, transpose-a], transpose-b]];". */
typedef struct instruction {
    uint32_t left, right; /* words of the frame */
    bool left_in_registers, transposes_left, transposes_right, adds, scaled;
} instruction;

static uint32_t next_number(const char **text) {
    char *end;
    uint32_t number = (uint32_t)strtol(*text + strcspn(*text, "-0123456789"), &end, 10);
    *text = end;
    return number;
}

/* The assembly numbers its outputs first, and the frame holds only the inputs. */
static instruction parse(const char *assembly, uint32_t outputs, haul_type type) {
    const char *text = assembly + strcspn(assembly, "}");
    instruction parsed = {.left_in_registers = strchr(text, '{') != NULL};
    parsed.left = next_number(&text) - outputs;
    if (parsed.left_in_registers) text += strcspn(text, "}");
    parsed.right = next_number(&text) - outputs;
    parsed.adds = next_number(&text);
    for (int i = 0; i < 2 && !hl_is_integer(type); i++) parsed.scaled |= next_number(&text) != 1;
    if (hl_bits(type) != 16) return parsed;
    parsed.transposes_left = !parsed.left_in_registers && next_number(&text);
    parsed.transposes_right = next_number(&text);
    return parsed;
}

static const char in_haul[] = "report this as a bug in haul";

static void break_rule(hl_warp *w, const hl_point *p, const char *what) {
    hl_fault fault = {.kind = HAUL_FINDING_COPY_RULE, .at = hl_side_of(w->threads, p), .mend = in_haul};
    hl_report(w->block->cluster, &fault, "this wgmma %s", what);
}

static hl_shared_operand operand_at(hl_warp *w, const hl_point *p, uint32_t word, bool transposed) {
    static const uint32_t spans[] = {UNIT, 128, 64, 32};
    uint64_t descriptor = hl_frame_of(w, 0)[word];
    HL_EACH_LANE (lane, w->all)
        if (hl_frame_of(w, lane)[word] != descriptor) break_rule(w, p, "has a descriptor that differs between lanes");
    if (descriptor >> 49 & 7) break_rule(w, p, "has a descriptor with a base offset, which has no model");
    return hl_decode_operand(descriptor, spans[descriptor >> 62], transposed, haul_type_size(p->model->detail & 0xff));
}

/* One set of a warp's registers. */
typedef struct registers {
    const hl_point *product, *touch; /* the latest of each */
    uint32_t time;                   /* at which that product is complete */
    uint32_t fences;                 /* the warp's, before that touch */
} registers;

static registers *registers_of(hl_warp *w, uint32_t number) {
    hl_cluster *c = w->block->cluster;
    uint64_t key = (uint64_t)(w - c->warps + 1) << 32 | number;
    registers *r = hl_map_find(&c->registers, key);
    if (!r) hl_map_add(&c->registers, &c->pool, key, r = hl_pool_take_zeroed(&c->pool, sizeof *r));
    return r;
}

static hl_fault misuse_of(haul_finding_kind kind, const hl_thread *t, const hl_point *at, const hl_point *other) {
    return (hl_fault){.kind = kind, .at = hl_side_of(t, at), .other = hl_side_of(t, other), .mend = in_haul};
}

/* The result says whether the registers are in flight, which makes junk of them. */
static void touch(hl_thread *t, const hl_point *p, uint64_t *frame) {
    registers *r = registers_of(t->warp, (uint32_t)frame[0]);
    r->touch = p;
    r->fences = t->warp->product_fences;
    frame[p->results] = r->time > t->warp->products.done;
    if (frame[p->results])
        hl_report(t->cluster, (hl_fault[]){misuse_of(HAUL_FINDING_MISSING_WAIT, t, p, r->product)},
                  "a wgmma's registers are touched before it has been awaited");
}

static void take_registers(hl_warp *w, const hl_point *p) {
    const registers *unfenced = NULL;
    for (const char *text = strchr(p->assembly, ';'); text && strpbrk(text, "0123456789");) {
        registers *r = registers_of(w, next_number(&text));
        if (r->fences == w->product_fences) unfenced = r;
        r->product = p;
        r->time = w->products.latest;
    }
    if (unfenced)
        hl_report(w->block->cluster, (hl_fault[]){misuse_of(HAUL_FINDING_COPY_RULE, w->threads, p, unfenced->touch)},
                  "no wgmma.fence lies between this wgmma and the last touch of its registers");
}

static void multiply(hl_warp *w, const hl_point *p, uint64_t lanes) {
    if (!hl_has_every_lane(w, p, lanes)) return;
    hl_cluster *c = w->block->cluster;
    hl_product x = {p->model->detail, WARP_ROWS, .columns = p->number};
    x.depth = DEPTH_BYTES / haul_type_size(hl_operand_type(&x, 0));
    instruction parsed = parse(p->assembly, p->number / 2, hl_operand_type(&x, 0));
    if (parsed.scaled) break_rule(w, p, "scales an operand, which has no model");
    if ((w->index | (GROUP_WARPS - 1)) >= c->run->block_warps) break_rule(w, p, "is issued by less than a warpgroup");
    w->products.latest = w->products.closed + 1;
    take_registers(w, p);

    size_t bytes = (size_t)(DEPTH_BYTES + WARP_ROWS) * p->number * sizeof(float);
    float left_cells[WARP_ROWS * DEPTH_BYTES];
    x.left = left_cells;
    x.sums = hl_pool_take(&c->pool, bytes);
    x.right = hl_cell(&x, x.sums, (size_t)WARP_ROWS * x.columns);
    if (parsed.left_in_registers) {
        hl_gather_nvidia_left(&x, w, parsed.left);
    } else {
        hl_shared_operand left = operand_at(w, p, parsed.left, parsed.transposes_left);
        read_operand(&x, w, p, &left, p->left, (lines){0, w->index % GROUP_WARPS * WARP_ROWS, WARP_ROWS, x.depth, 1});
    }
    hl_shared_operand right = operand_at(w, p, parsed.right, parsed.transposes_right);
    read_operand(&x, w, p, &right, p->shared, (lines){1, 0, x.columns, 1, x.columns});
    if (!parsed.adds)
        HL_EACH_LANE (lane, w->all) memset(hl_frame_of(w, lane), 0, p->number / 2 * sizeof(uint64_t));
    hl_multiply_nvidia(&x, w, p, 0);
    hl_pool_give(&c->pool, x.sums, bytes);
}

static void fence(hl_warp *w, const hl_point *p, uint64_t lanes) {
    (void)p, (void)lanes;
    w->product_fences++;
}

static void commit(hl_warp *w, const hl_point *p, uint64_t lanes) {
    (void)p, (void)lanes;
    hl_queue_commit(&w->products);
}

static void wait(hl_warp *w, const hl_point *p, uint64_t lanes) {
    hl_cluster *c = w->block->cluster;
    uint64_t pending = hl_frame_of(w, hl_lowest(lanes))[0];
    hl_trace_step(w, p, w->time, 0, "pending", (int64_t)pending);
    uint32_t done = hl_queue_wait(w, &w->products, pending);
    if (!c->checked) return;
    hl_clock *clock = hl_clock_create(c);
    clock->at[c->run->first_slot[HL_PRODUCTS] + w->threads->index] = done;
    hl_acquire_lanes(w, lanes, clock);
    hl_clock_drop(c, clock);
}

/* A thread that wants more registers waits until others of its block have given up enough. If in this many of its turns no thread
 * has begun a loop's trip, none ever will. */
enum { PATIENCE = 1024 };

static void set_registers(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_block *block = t->block;
    int32_t held = (int32_t)t->cluster->run->code->registers + t->gained_registers, gain = (int32_t)frame[0] - held;
    hl_fault fault = {.kind = HAUL_FINDING_COPY_RULE,
                      .at = hl_side_of(t, p),
                      .mend = "keep each role's counts moving one way from max_registers"};
    if (p->model->detail ? gain < 0 : gain > 0)
        hl_report(t->cluster, &fault, "a thread that has %d registers cannot %s them to %d", held,
                  p->model->detail ? "raise" : "lower", held + gain);
    uint64_t steps_left = block->steps_left;
    for (uint32_t idle = 0; gain > block->spare_registers; steps_left = block->steps_left) {
        hl_yield(t);
        idle = steps_left == block->steps_left ? idle + 1 : 0;
        if (idle < PATIENCE) continue;
        fault.kind = HAUL_FINDING_DEADLOCK;
        fault.mend = "have other warpgroups give up as many first; the counts may not average more than max_registers";
        HL_FAIL(t->cluster, &fault, "a thread waits for %d more registers, which its block does not give up", gain);
    }
    block->spare_registers -= gain;
    t->gained_registers += gain;
}

enum { PRODUCTS = HL_MODEL_WHOLE_WARP | HL_MODEL_PRODUCTS | HL_MODEL_ASYNC_PROXY };

#define WGMMA(name, left, right, flags) \
    {"wgmma.mma_async.sync.aligned.m64n#" name " *", NULL, multiply, PRODUCTS, HL_OPERANDS(HAUL_##left, HAUL_##right) | (flags)}

const hl_model hl_warpgroup_models[] = {
    WGMMA("k16.f32.f16.f16", F16, F16, 0),
    WGMMA("k16.f32.bf16.bf16", BF16, BF16, 0),
    WGMMA("k8.f32.tf32.tf32", F32, F32, HL_DROPS_BITS),
    WGMMA("k32.f32.e4m3.e4m3", F8E4M3, F8E4M3, HL_COARSE_SUMS),
    WGMMA("k32.f32.e4m3.e5m2", F8E4M3, F8E5M2, HL_COARSE_SUMS),
    WGMMA("k32.f32.e5m2.e4m3", F8E5M2, F8E4M3, HL_COARSE_SUMS),
    WGMMA("k32.f32.e5m2.e5m2", F8E5M2, F8E5M2, HL_COARSE_SUMS),
    WGMMA("k32.s32.s8.s8", I8, I8, 0),
    WGMMA("k32.s32.s8.u8", I8, U8, 0),
    WGMMA("k32.s32.u8.s8", U8, I8, 0),
    WGMMA("k32.s32.u8.u8", U8, U8, 0),
    {HL_TOUCH_FUNCTION, touch, NULL, HL_MODEL_FUNCTION, 0},
    {"llvm.nvvm.wgmma.fence.sync.aligned", NULL, fence, PRODUCTS, 0},
    {"llvm.nvvm.wgmma.commit_group.sync.aligned", NULL, commit, PRODUCTS, 0},
    {"llvm.nvvm.wgmma.wait_group.sync.aligned", NULL, wait, PRODUCTS, 0},
    {"llvm.nvvm.setmaxnreg.inc.sync.aligned.u32", set_registers, NULL, 0, true},
    {"llvm.nvvm.setmaxnreg.dec.sync.aligned.u32", set_registers, NULL, 0, false},
    {0},
};
