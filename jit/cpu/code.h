/* A kernel's GPU module as host code, and what that code tells the model each time it calls it. */
#ifndef HL_CPU_CODE_H
#define HL_CPU_CODE_H

#include "codegen/program.h"

#include <llvm-c/LLJIT.h>

typedef struct hl_thread hl_thread;
typedef struct hl_warp hl_warp;
typedef struct hl_point hl_point;

/* A shared pointer is an offset from here, so that it is the same in every block. */
enum { HL_SHARED_BASE = 1024 };

/* A call's operands lie in a frame of 64-bit words. Each begins a word: an integer or pointer is extended with zeros, and a float
 * or vector lies as in memory. The result, or each member of it, follows in the same way from the point's `results`. */
typedef void hl_thread_model(hl_thread *t, const hl_point *p, uint64_t *frame);
/* Runs once for the `lanes` that have met at the point. Each lane's frame is hl_frame_of's. */
typedef void hl_warp_model(hl_warp *w, const hl_point *p, uint64_t lanes);

enum {
    HL_MODEL_REGISTER = 1 << 0,      /* no function: the result is the thread's register `detail` */
    HL_MODEL_WHOLE_WARP = 1 << 1,    /* every lane must come */
    HL_MODEL_MASKED = 1 << 2,        /* every lane in the first operand's mask must come */
    HL_MODEL_MASKED_SECOND = 1 << 3, /* or in the second's */
    HL_MODEL_KEEPS_FRAME = 1 << 4,   /* the result points to the frame, so no other call shares that */
    HL_MODEL_FUNCTION = 1 << 5,      /* it names a function of the GPU's run-time library */
    HL_MODEL_PRINTS = 1 << 6,
    /* These say which timelines the checker needs. */
    HL_MODEL_COPIES = 1 << 7,
    HL_MODEL_STORES = 1 << 8,
    HL_MODEL_ASYNC_PROXY = 1 << 9,
    HL_MODEL_PRODUCTS = 1 << 10,
    HL_MODEL_CELLS = 1 << 15,
    HL_MODEL_UNALIGNED = 1 << 11,     /* the lanes may come to different instructions of this row */
    HL_MODEL_PURE = 1 << 12,          /* it changes nothing, and its result depends only on the lanes' operands */
    HL_MODEL_TENSOR_STORES = 1 << 20, /* AMD's, which have a counter of their own */
    HL_MODEL_SENDS = 1 << 13,         /* an ordinary store that completes on an mbarrier */
    HL_MODEL_ROWS = 1 << 21,          /* a tensor copy of four rows, each with its own coordinate */
    /* It holds no lane, and who runs it does not depend on where the lanes last met, so it may share a meeting: see meetings.c.
     */
    HL_MODEL_JOINS = 1 << 22,
    HL_MODEL_IM2COL = 1 << 14 /* a tensor copy in that mode */
};

/* One row of the table of intrinsics. A row with neither function does nothing. */
typedef struct hl_model {
    /* The callee's name, or the text of haul's own assembly. '#' matches a number, and a final '*' whatever is left. */
    const char *pattern;
    hl_thread_model *alone;
    hl_warp_model *together;
    uint32_t flags;
    uint32_t detail; /* the function's own */
} hl_model;

/* The name of a piece of assembly in linked code is this, and then the checksum of its text. */
#define HL_LINKED_ASSEMBLY "linked assembly "

/* Each ends with a NULL pattern. */
extern const hl_model hl_common_models[], hl_nvidia_models[], hl_mbarrier_models[], hl_bulk_models[], hl_amd_models[];
extern const hl_model hl_lane_models[], hl_conversion_models[], hl_matrix_models[], hl_warpgroup_models[];
extern const hl_model hl_real_models[], hl_peer_models[], hl_lds_tensor_models[], hl_cell_models[], hl_tensor_core_models[];
extern const hl_model hl_previous_models[], hl_made_map_models[], hl_cancel_models[];
/* What lanes do on meeting at a loop's head, at an access that takes a turn in vmcnt, and at one whose banks are counted. */
extern const hl_model hl_loop_model, hl_counted_model, hl_bank_model;

/* NULL if there is none. `out_number` gets what '#' matched. */
const hl_model *hl_model_find(const char *name, uint32_t *out_number);
/* Whether an intrinsic is LLVM's own, touches no memory, and means on the host what it means on a GPU. */
bool hl_host_compiles(const char *name);

/* Both kinds of write have HL_WRITE's bit. */
typedef enum hl_access_kind { HL_READ, HL_WRITE, HL_ATOMIC_READ, HL_ATOMIC_WRITE } hl_access_kind;
typedef enum hl_reach { HL_REACH_BLOCK, HL_REACH_CLUSTER, HL_REACH_DEVICE, HL_REACH_COUNT } hl_reach;

/* Buffers are numbered with the parameters first, and then the signature's shared arrays. */
#define HL_NO_BUFFER UINT32_MAX

/* One instruction of the module that calls into the model. */
struct hl_point {
    const hl_model *model;
    hl_loc loc;
    const char *name;
    const char *assembly; /* its text, if it is that */
    const hl_op *guard;   /* if it is the call of one that has failed */
    uint32_t index;
    /* Lanes that run in lockstep reach lower positions first. A loop's head has the position of the loop's end. */
    uint32_t position;
    /* The buffers that the op names. Where it names none, any buffer will do. */
    uint32_t shared, global, mbarriers;
    uint32_t left; /* of a product, whose right operand is `shared`; or the source of a bulk send */
    uint32_t bytes, align;
    uint32_t local_offset, local_bytes; /* the local array, within the thread's */
    const hl_array *array;              /* and its declaration, if that is known */
    uint32_t number, results;
    const hl_point *then;  /* the next whose model runs at the same meeting */
    uint32_t frame_offset; /* the words of those before it there */
    hl_access_kind kind;
    hl_reach reach;
    bool in_shared, reads, acquires, releases, compares, exchanges, maximises;
    bool in_loop;
    bool on_peer;      /* an ordinary or atomic access at a shared::cluster address */
    bool carries;      /* a store of the edge of a copy that a wave shares out, so perhaps of another lane's bytes */
    bool copies_cells; /* a copy into tensor memory */
    bool blocks;       /* an mbarrier test that the lowering repeats until it passes */
    bool whole_warp;   /* the op's contract is that every lane comes */
    bool meets, banks; /* a loop in which lanes meet; one that accesses shared memory */
};

typedef void hl_entry(hl_thread *t, void **params);
#define HL_ENTRY_NAME "haul_cpu_entry"

typedef struct hl_code {
    hl_entry *entry;
    const haul_program *program;
    LLVMOrcLLJITRef jit;
    hl_arena arena;
    hl_escape escape;
    HL_LIST(hl_point *) points;
    uint32_t flags;       /* of every model that it uses */
    uint32_t registers;   /* that a thread starts with, if the kernel limits them */
    bool writes_anywhere; /* through an address that it computed or loaded */
    bool has_peers;       /* it has a view of another block's shared memory */
    size_t local_bytes;   /* a thread's arrays, which lie off its stack; a multiple of HL_LOCAL_ALIGN */
    size_t frame_bytes;   /* the kernel's own use of the stack */
    /* Instructions: all, and those of the smallest loop, or 0. */
    uint32_t length, loop_length;
} hl_code;

enum { HL_LOCAL_ALIGN = 128 };

/* The program must outlive the code. Optimised code suits only runs with HAUL_CHECK_OFF alone. */
haul_status hl_code_create(const haul_program *program, bool optimizes, hl_code **out_code, haul_diag **out_diag);
void hl_code_destroy(hl_code *code);

/* Rewrites a module, which has the host's data layout by now, so that HL_ENTRY_NAME is its only function. It throws through the
 * code's escape. */
void hl_rewrite_for_host(hl_code *code, const hl_unit *unit, const hl_module *module, LLVMBuilderRef builder, hl_arena *scratch);

/* Makes a rewritten block's loads and stores of the frame quicker to compile. */
void hl_tidy_frame(LLVMBasicBlockRef block, LLVMValueRef frame, LLVMBuilderRef builder);

/* Readies a rewritten module for LLVM's passes, which must inline what this adds. */
void hl_inline_hooks(LLVMValueRef entry, const hl_unit *unit, LLVMBuilderRef builder);
/* Leaves the back end no choice in the float results of rewritten code. */
void hl_pin_floats(LLVMValueRef entry, LLVMBuilderRef builder);

/* What the code calls before an access. It returns the host's address. `extra` is the length of a fill or move, what a
 * compare-and-swap expects, or what an exchange of integers stores. */
typedef char *hl_access_hook(hl_thread *t, const hl_point *p, uint64_t address, uint64_t extra);
hl_access_hook hl_on_shared, hl_on_peer, hl_on_global, hl_on_local, hl_on_atomic;
/* What it calls at other points. A division's `value` is 1 for a zero divisor and 2 for an overflow. A loop that polls
 * and does nothing but read calls hl_on_spin before hl_on_loop, with a hash of its variables. */
typedef void hl_event_hook(hl_thread *t, const hl_point *p, uint64_t value);
hl_event_hook hl_on_spin, hl_on_division, hl_on_fence, hl_on_unreachable;
/* Takes the place of an atomic minimum or maximum of floats, whose zeros and NaNs the host would treat its own way. It gets the
 * host's address and the operand's bits, and returns the bits that were there. */
uint64_t hl_atomic_extreme(hl_thread *t, const hl_point *p, uint64_t host, uint64_t operand);
/* Parks the lane until its warp has run the point's model. */
hl_thread_model hl_meet;
/* Begins a trip. The frame has the operands of any points that share the meeting there. */
hl_thread_model hl_on_loop;

/* What takes the place of the module's constant zeros. */
enum { HL_ZERO_BYTES = 256 };
extern const char hl_zeros[HL_ZERO_BYTES];

#endif
