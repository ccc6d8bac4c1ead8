/* The lowering's inside: what its common part and the two vendors' parts share. */
#ifndef HL_LOWER_LOWER_H
#define HL_LOWER_LOWER_H

#include "analysis/facts.h"
#include "haul/sync.h"
#include "lower/module.h"

#include <llvm-c/DebugInfo.h>

/* Address spaces. The two vendors agree on the first three. */
enum { HL_AS_GENERIC = 0, HL_AS_GLOBAL = 1, HL_AS_SHARED = 3, HL_AS_CONSTANT = 4, HL_AS_CLUSTER = 7, HL_AS_BUFFER = 8 };

typedef struct hl_vendor hl_vendor;

typedef struct hl_lowering {
    const hl_unit *unit;
    const hl_vendor *vendor;
    hl_module *out;
    bool for_cpu;
    hl_escape escape;
    hl_arena arena;

    LLVMContextRef context;
    LLVMBuilderRef builder;
    LLVMTypeRef none, i1, i8, i16, i32, i64;
    LLVMBasicBlockRef entry;    /* holds allocas and ids, which are added as they are first needed */
    LLVMValueRef *values;       /* by id; a variable's is its current value */
    LLVMValueRef *last_address; /* by the id of an offset */
    LLVMValueRef shared;
    LLVMValueRef thread_ids[3], lane_id, warp_id;
    LLVMValueRef zeros, hidden_zero;
    LLVMValueRef local_zero;           /* on AMD: the latest that belongs to one block */
    LLVMBasicBlockRef lds_is_idle;     /* the block in which a DMA has come since the last op that may use AMD's LDS unit */
    uint8_t *in_flight;                /* by id, on AMD: the kinds of access that may be unfinished before each op */
    LLVMBasicBlockRef scheduled;       /* on AMD: the block of the scheduler's current region */
    int32_t region_room;               /* and how much more that may hold */
    const hl_op *op;                   /* being lowered */
    hl_facts facts;                    /* worked out on first need */
    HL_LIST(LLVMValueRef) multiplying; /* the operands and results of gfx1250's latest products */
    hl_op_list product_kinds;          /* one product of each instruction and types, found on first need */
    struct hl_held *held;              /* by id, once a variable lies in named registers */
    HL_LIST(LLVMValueRef) held_reads;
    struct hl_loop *loop;
    bool is_in_innermost_loop;
    bool uses[HL_OPCODE_COUNT]; /* the kernel has such an op */
    /* On NVIDIA: whether a remote arrival, and a proxy fence, may have global memory to order. */
    bool arrivals_order_global, proxy_orders_global;
    uint32_t site_capacity;

    LLVMDIBuilderRef lines; /* NULL without line info */
    LLVMMetadataRef subprogram, scope;
    const char *scope_file;
} hl_lowering;

struct hl_vendor {
    const char *triple;
    const char *layout; /* as much as building needs; code generation sets the real one */
    unsigned calling_convention;
    const char *scopes[HAUL_SCOPE_SYSTEM + 1];
    const char *approximations[5];    /* the intrinsics of HL_HW_EXP2 and the four after it */
    const char *thread_id, *block_id; /* intrinsics, less the axis's letter */
    /* Studies the kernel, before its body is built. */
    void (*begin)(hl_lowering *l);
    LLVMValueRef (*lane_id)(hl_lowering *l);
    /* The same i32, for a value that the warp shares. */
    LLVMValueRef (*uniform)(hl_lowering *l, LLVMValueRef value);
    LLVMValueRef (*shuffle)(hl_lowering *l, haul_shuffle_mode mode, LLVMValueRef word, LLVMValueRef n);
    /* An atomic or a fence, for a GPU. */
    LLVMValueRef (*lower_ordered)(hl_lowering *l, const hl_op *op);
    /* The ops that the common part leaves. */
    LLVMValueRef (*lower)(hl_lowering *l, const hl_op *op);
    /* Sets the function's attributes, once its body is built. */
    void (*finish)(hl_lowering *l);
};

extern const hl_vendor hl_nvptx, hl_amdgpu;

/* support.c */
LLVMTypeRef hl_llvm_type(hl_lowering *l, haul_type type);
LLVMValueRef hl_value(hl_lowering *l, const hl_op *op);
/* An operand of the current op, as it is, or as an integer of another width. */
LLVMValueRef hl_arg(hl_lowering *l, uint32_t index);
LLVMValueRef hl_arg_as(hl_lowering *l, uint32_t index, LLVMTypeRef type);
static inline LLVMValueRef hl_const32(const hl_lowering *l, int64_t value) {
    return LLVMConstInt(l->i32, (uint32_t)value, false);
}
static inline LLVMTypeRef hl_pointer_type(const hl_lowering *l, unsigned space) {
    return LLVMPointerTypeInContext(l->context, space);
}
LLVMValueRef hl_byte_offset(hl_lowering *l, LLVMValueRef pointer, LLVMValueRef bytes);
/* Calls a function or an intrinsic by its full name, declaring it from the types at hand. */
LLVMValueRef hl_call_named(hl_lowering *l, const char *name, LLVMTypeRef result, unsigned count, LLVMValueRef *args);
#define HL_CALL(l, name, result, ...) \
    hl_call_named(l, name, result, sizeof((LLVMValueRef[]){__VA_ARGS__}) / sizeof(LLVMValueRef), (LLVMValueRef[]){__VA_ARGS__})
#define HL_CALL0(l, name, result) hl_call_named(l, name, result, 0, NULL)
LLVMValueRef hl_call_asm(hl_lowering *l, const char *text, const char *constraints, LLVMTypeRef result, unsigned count,
                         LLVMValueRef *args, uint32_t effects);
/* Gives an instruction the current op's site, if the module is for the CPU device. Returns it. */
LLVMValueRef hl_site(hl_lowering *l, LLVMValueRef instruction);
/* Says that a call never gives poison. AMD's passes would otherwise search the code for proof, again and again. */
LLVMValueRef hl_defined(const hl_lowering *l, LLVMValueRef call);
LLVMAttributeRef hl_attribute(const hl_lowering *l, const char *name, uint64_t value);
void hl_function_attribute(hl_lowering *l, const char *name, const char *format, ...) HL_PRINTF(3, 4);
void hl_set_metadata(hl_lowering *l, LLVMValueRef instruction, const char *kind, LLVMMetadataRef node);
LLVMValueRef hl_constant_global(hl_lowering *l, LLVMValueRef contents, unsigned space, unsigned alignment);
LLVMBasicBlockRef hl_new_block(const hl_lowering *l);
/* Continues in `block`, which moves to the function's end. */
void hl_enter_block(const hl_lowering *l, LLVMBasicBlockRef block);
/* Builds in the entry block until hl_leave_entry, which takes what this returns. */
LLVMBasicBlockRef hl_enter_entry(const hl_lowering *l);
void hl_leave_entry(hl_lowering *l, LLVMBasicBlockRef resume);
LLVMValueRef hl_entry_alloca(hl_lowering *l, uint32_t bytes);
void hl_need_ptx(const hl_lowering *l, uint32_t version);
_Noreturn void hl_cannot_lower(hl_lowering *l);

/* control.c; and ops.c, which lowers every op that has no region and is no jump. */
void hl_lower_region(hl_lowering *l, const hl_region *region);
/* So that the branch's first block lies out of the way. */
void hl_mark_unlikely(hl_lowering *l, LLVMValueRef branch);
LLVMValueRef hl_lower_op(hl_lowering *l, const hl_op *op);
LLVMValueRef hl_thread_id(hl_lowering *l, int64_t axis);
LLVMValueRef hl_lane_id(hl_lowering *l);
LLVMValueRef hl_warp_id(hl_lowering *l);

/* arithmetic.c */
LLVMValueRef hl_lower_arithmetic(hl_lowering *l, const hl_op *op);
LLVMValueRef hl_each_lane(LLVMValueRef scalar, uint32_t lanes);
/* A type as the names of intrinsics spell it. */
const char *hl_mangled(hl_lowering *l, haul_type type);
/* From a float to an integer. */
LLVMValueRef hl_saturate(hl_lowering *l, LLVMValueRef x, haul_type from, haul_type to);

/* linked.c */
LLVMValueRef hl_lower_call(hl_lowering *l, const hl_op *op);

/* rounding.c */
/* Lowers an op that LLVM would round twice, and returns NULL for any other. */
LLVMValueRef hl_lower_to_bf16(hl_lowering *l, const hl_op *op);
/* hl_arg, for float arithmetic. */
LLVMValueRef hl_real_arg(hl_lowering *l, uint32_t index);
LLVMValueRef hl_bitcast_value(hl_lowering *l, LLVMValueRef x, haul_type from, haul_type to);
/* From f16 or bf16 to f32. */
LLVMValueRef hl_widen(hl_lowering *l, LLVMValueRef x, haul_type type);

/* lanes.c */
/* A value's bits as i32s. */
typedef struct hl_words {
    uint32_t count;
    LLVMValueRef at[2 * HAUL_MAX_LANES];
} hl_words;

hl_words hl_to_words(hl_lowering *l, LLVMValueRef value, haul_type type);
LLVMValueRef hl_from_words(hl_lowering *l, const hl_words *words, haul_type type);
/* A shuffle. With no `n`, every lane gets the first one's value. */
LLVMValueRef hl_exchange(hl_lowering *l, LLVMValueRef value, haul_type type, haul_shuffle_mode mode, LLVMValueRef n);
/* Two values under the current op's reduction. */
LLVMValueRef hl_build_combination(hl_lowering *l, haul_type type, LLVMValueRef x, LLVMValueRef y);

/* matrix.c */
LLVMValueRef hl_lower_matrix(hl_lowering *l, const hl_op *op);
/* For the CPU device: `value` as it is moved into or out of the wgmma registers of a variable or a fragment. */
LLVMValueRef hl_touch_registers(hl_lowering *l, const hl_op *holder, LLVMValueRef value);

/* nvptx_held.c */
/* The var, get or set of a variable that lies in named registers. */
LLVMValueRef hl_lower_resident(hl_lowering *l, const hl_op *op, const hl_op *var);
/* The registers of some such variables, with commas between. */
const char *hl_held_names(hl_lowering *l, hl_op *const *variables, uint32_t count);
/* For an op that assigns such a variable. */
void hl_forget_read(hl_lowering *l, const hl_op *var);
/* Lowers the rounding of a pair that was read from such registers, and returns NULL for any other lanewise op. */
LLVMValueRef hl_round_held(hl_lowering *l, const hl_op *op);

/* memory.c */
LLVMValueRef hl_lower_memory(hl_lowering *l, const hl_op *op);
static inline haul_order hl_order_of(const hl_op *op) { return (haul_order)op->attr[op->code == HL_ATOMIC]; }
/* The scope of the current atomic or fence. Where a cluster is no scope of the chip's, it is the next that holds one. */
haul_scope hl_scope_of_order(const hl_lowering *l);
/* The current atomic or fence as LLVM's own instruction, with this order. */
LLVMValueRef hl_build_ordered(hl_lowering *l, haul_order order);
void hl_build_fence(hl_lowering *l, LLVMAtomicOrdering order, const char *scope);
/* For an access to LDS, so that LLVM does not wait for every DMA before it. */
void hl_set_apart_from_dma(hl_lowering *l, LLVMValueRef access);
/* A bool is a byte in memory, and in whatever else moves bits. */
LLVMValueRef hl_to_memory(hl_lowering *l, LLVMValueRef value, haul_type type);
LLVMValueRef hl_from_memory(hl_lowering *l, LLVMValueRef value, haul_type type);

/* tidy.c */
void hl_tidy(hl_lowering *l);

/* policy.c */
/* That of the current op's global place. */
haul_cache_policy hl_policy_of(const hl_lowering *l);
LLVMValueRef hl_nvptx_hint(const hl_lowering *l, haul_cache_policy policy);
/* The current load's or store's policy, as a part of its name. It sets `out_hint` if that needs a further operand. */
const char *hl_nvptx_policy_words(hl_lowering *l, LLVMValueRef *out_hint);
bool hl_nvptx_hints_copy(const hl_lowering *l);
LLVMValueRef hl_nvptx_hinted_copy(hl_lowering *l, const hl_op *op, const char *level);
/* The last operand of AMD's intrinsics that access memory. */
LLVMValueRef hl_nvptx_prefetch_line(hl_lowering *l);
LLVMValueRef hl_amdgpu_cache_bits(const hl_lowering *l, haul_cache_policy policy);
void hl_amdgpu_mark_access(hl_lowering *l, LLVMValueRef access);

/* nvptx_access.c */
/* The current load, or with `stored` the current store. `predicate` may be NULL. */
LLVMValueRef hl_nvptx_access(hl_lowering *l, LLVMValueRef stored, haul_type type, LLVMValueRef predicate);
/* Whether an `if` holds only a store, after a few ops that may as well always run. */
bool hl_nvptx_only_guards_store(const hl_op *branch);

/* diagnose.c: asserts, guards, prints and line info. */
void hl_build_assert(hl_lowering *l, LLVMValueRef condition, const char *message);
void hl_lower_guard(hl_lowering *l, const hl_op *op);
void hl_lower_print(hl_lowering *l, const hl_op *op);
void hl_begin_lines(hl_lowering *l);
void hl_set_line(hl_lowering *l, hl_loc loc);

void hl_nvptx_find_global_sharing(hl_lowering *l);
LLVMValueRef hl_nvptx_lower_async(hl_lowering *l, const hl_op *op);
/* A peer's view, a send, or an op on another block's mbarrier, whose arrival may release to the whole cluster. */
LLVMValueRef hl_nvptx_lower_remote(hl_lowering *l, const hl_op *op, bool releases_to_cluster);
/* The end of the name of an asynchronous reduction into the current op's first operand, such as "add.noftz.f16". */
const char *hl_nvptx_reduction(hl_lowering *l, int64_t how);
LLVMValueRef hl_nvptx_lower_map(hl_lowering *l, const hl_op *op);
LLVMValueRef hl_nvptx_lower_cells(hl_lowering *l, const hl_op *op);
/* nvptx_launch.c */
LLVMValueRef hl_nvptx_lower_cancel(hl_lowering *l, const hl_op *op);
/* The pointer that a tensor copy takes, from the address of a map that the kernel has made. */
LLVMValueRef hl_nvptx_made_map(hl_lowering *l, const hl_op *address);
LLVMValueRef hl_nvptx_lower_ordered(hl_lowering *l, const hl_op *op);
/* Lowers an op on f32 vectors that ptxas could fuse with the next, and returns NULL for any other. */
LLVMValueRef hl_nvptx_lower_pairs(hl_lowering *l, const hl_op *op);

/* patterns.c */
/* hl_lower_arithmetic for a lanewise op, in a form that the back end does not get wrong. */
LLVMValueRef hl_lower_lanewise(hl_lowering *l, const hl_op *op);
/* The float `value` of `op`, with any signalling NaN made quiet. */
LLVMValueRef hl_amdgpu_quieted(hl_lowering *l, const hl_op *op, LLVMValueRef value);
void hl_amdgpu_withhold_instructions(hl_lowering *l);

/* amdgpu_idle.c */
void hl_amdgpu_lower_idle_stores(hl_lowering *l, const hl_op *op);

/* amdgpu_regions.c */
/* Comes before each op. */
void hl_amdgpu_bound_region(hl_lowering *l, const hl_op *op);

/* amdgpu_tensor.c: the tensor engine's ops and the mbarriers. */
LLVMValueRef hl_amdgpu_lower_tensor(hl_lowering *l, const hl_op *op);

/* amdgpu_lanes.c */
LLVMValueRef hl_amdgpu_shuffle(hl_lowering *l, haul_shuffle_mode mode, LLVMValueRef word, LLVMValueRef n);
LLVMValueRef hl_amdgpu_combine_lanes(hl_lowering *l, const hl_op *op);

/* amdgpu_order.c */
/* Fills `in_flight`. */
void hl_amdgpu_follow_accesses(hl_lowering *l);
/* Ends the wave's accesses before an arrival on an mbarrier, or only those to LDS before the tensor engine may make one. */
void hl_amdgpu_release(hl_lowering *l, bool only_lds);
/* Waits until the host can see what the wave has stored. */
void hl_amdgpu_reach_host(hl_lowering *l);
/* s_waitcnt, until `memory` instructions are left under vmcnt, and if `lds` none under lgkmcnt. */
void hl_amdgpu_wait_for_counts(hl_lowering *l, int64_t memory, bool lds);
void hl_amdgpu_lower_barrier(hl_lowering *l, const hl_op *op);
/* What must come before the current op, a copy to or from LDS. */
void hl_amdgpu_order_copy(hl_lowering *l);
LLVMValueRef hl_amdgpu_lower_ordered(hl_lowering *l, const hl_op *op);

#endif
