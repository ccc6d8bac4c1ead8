#include "ir/op_table.h"

#include "haul/async.h"
#include "haul/bulk.h"
#include "haul/lowlevel.h"
#include "haul/sync.h"
#include "haul/tensor_memory.h"
#include "haul/values.h"
#include "target/target.h"

#include <string.h>

#define WORDS(...) ((const hl_attr_word[]){__VA_ARGS__, {NULL, 0}})
#define INTEGER(name, lowest, highest) (&(const hl_attr_info){name, HL_ATTR_INTEGER, false, 0, lowest, highest, NULL})
#define CHOICE(name, optional, ...) (&(const hl_attr_info){name, HL_ATTR_CHOICE, optional, 0, 0, 0, WORDS(__VA_ARGS__)})
#define FLAGS(name, optional, ...) (&(const hl_attr_info){name, HL_ATTR_FLAGS, optional, 0, 0, 0, WORDS(__VA_ARGS__)})
#define TYPE(name) (&(const hl_attr_info){name, HL_ATTR_TYPE, false, 0, 0, 0, NULL})

#define ATTR_NONE NULL
#define ATTR_ACROSS INTEGER("across", 1, 63)
#define ATTR_ALIKE INTEGER("alike", 0, 63)
#define ATTR_AXIS INTEGER("axis", 0, 2)
#define ATTR_BYTES INTEGER("bytes", 1, 16)
#define ATTR_COUNT INTEGER("count", 1, 4096)
#define ATTR_DIM INTEGER("dim", 0, HAUL_MAX_RANK - 1)
#define ATTR_ANY_DIM (&(const hl_attr_info){"dim", HL_ATTR_INTEGER, true, HAUL_ALL_DIMS, HAUL_ALL_DIMS, HAUL_MAX_RANK - 1, NULL})
#define ATTR_INDEX INTEGER("index", 0, HAUL_MAX_FOLDED - 1)
#define ATTR_ATOMIC_FLAGS FLAGS("flags", true, {"may_flush", HAUL_ATOMIC_MAY_FLUSH})
#define ATTR_DOT_FLAGS FLAGS("flags", true, {"tf32", HAUL_DOT_TF32}, {"fast_sums", HAUL_DOT_FAST_SUMS})
#define ATTR_TRIPS (&(const hl_attr_info){"trips", HL_ATTR_INTEGER, true, 0, 0, HL_MOST_UNROLLED, NULL})
#define ATTR_TYPES INTEGER("types", 0, UINT16_MAX)
#define ATTR_SCAN_FLAGS FLAGS("flags", true, {"reverse", HAUL_SCAN_REVERSE})
#define ATTR_NUMBER INTEGER("how", 0, INT32_MAX)
#define ATTR_OTHER_DIM INTEGER("other", 0, HAUL_MAX_RANK - 1)
#define ATTR_FACTOR INTEGER("factor", 1, INT32_MAX)
#define ATTR_GUARDED INTEGER("access", 0, HL_OPCODE_COUNT - 1)
#define ATTR_INDICES INTEGER("rank", 0, HAUL_MAX_RANK)
#define ATTR_ID INTEGER("id", 1, 15)
#define ATTR_LANE INTEGER("lane", 0, HAUL_MAX_LANES - 1)
#define ATTR_LANES (&(const hl_attr_info){"lanes", HL_ATTR_INTEGER, true, 1, 1, HAUL_MAX_LANES, NULL})
#define ATTR_WORD INTEGER("word", 0, 15)
#define ATTR_BLOCKS INTEGER("blocks", 0, 16) /* that make the same load; 0 if none is known to */
#define ATTR_MAP INTEGER("map", 0, INT32_MAX)
#define ATTR_MAP_FLAGS FLAGS("flags", true, {"fill_nan", 1})
#define ATTR_SWIZZLE (&(const hl_attr_info){"swizzle", HL_ATTR_INTEGER, true, 0, 0, INT32_MAX, NULL})
#define ATTR_PROMOTION (&(const hl_attr_info){"l2_promotion", HL_ATTR_INTEGER, true, 0, 0, INT32_MAX, NULL})
#define ATTR_PENDING INTEGER("pending", 0, INT32_MAX)
#define ATTR_PRIORITY INTEGER("priority", 0, 3)
#define ATTR_RANK INTEGER("rank", 1, HAUL_MAX_RANK)
#define ATTR_SEQUENCE INTEGER("sequence", 0, INT32_MAX)
#define ATTR_THREADS INTEGER("threads", 32, 1024)
#define ATTR_STAGES INTEGER("stages", 1, 16)
#define ATTR_ROWS INTEGER("rows", 16, 1024)
#define ATTR_COLUMNS (&(const hl_attr_info){"columns", HL_ATTR_INTEGER, true, 0, 0, 1024, NULL})
#define ATTR_MATRICES INTEGER("count", 1, 4)
#define ATTR_TRANSPOSED (&(const hl_attr_info){"transposed", HL_ATTR_INTEGER, true, 0, 0, 1, NULL})
#define ATTR_REGISTERS INTEGER("count", 24, 256)
#define ATTR_AFTER_WRITES INTEGER("after_writes", 0, 1)
#define ATTR_FIRST (&(const hl_attr_info){"is_first", HL_ATTR_INTEGER, true, 0, 0, 1, NULL})
#define ATTR_PRODUCED INTEGER("has_producer", 0, 1)
#define ATTR_FIRST_WARP INTEGER("first_warp", 0, 31)
#define ATTR_WARPS INTEGER("warps", 1, 32)
#define ATTR_MAJORS INTEGER("majors", 0, 3)
#define ATTR_PATTERN \
    CHOICE("pattern", true, {"rows", HAUL_CELLS_ROWS}, {"operand", HAUL_CELLS_OPERAND}, {"sums", HAUL_CELLS_SUMS})
#define ATTR_TENSOR_FLAGS FLAGS("flags", true, {"rows_64", HAUL_TENSOR_64_ROWS}, {"paired", HAUL_TENSOR_PAIRED})
#define ATTR_ENGINE                                                                                               \
    CHOICE("engine", true, {"best", 0}, {"registers", HAUL_ENGINE_REGISTERS}, {"cp_async", HAUL_ENGINE_CP_ASYNC}, \
           {"bulk", HAUL_ENGINE_BULK}, {"tensor", HAUL_ENGINE_TENSOR}, {"lds_dma", HAUL_ENGINE_LDS_DMA},          \
           {"lds_async", HAUL_ENGINE_LDS_ASYNC}, {"lds_tensor", HAUL_ENGINE_LDS_TENSOR})
#define ATTR_TILE_FLAGS FLAGS("flags", true, {"same_in_cluster", HAUL_TILE_SAME_IN_CLUSTER})
#define ATTR_PIPELINE_FLAGS                                                                                          \
    FLAGS("flags", true, {"specialize", HAUL_PIPELINE_SPECIALIZE}, {"separate_waits", HAUL_PIPELINE_SEPARATE_WAITS}, \
          {"ping_pong", HAUL_PIPELINE_PING_PONG})
#define ATTR_REDUCTION                                                                                                          \
    CHOICE("op", false, {"add", HAUL_REDUCE_ADD}, {"min", HAUL_REDUCE_MIN}, {"max", HAUL_REDUCE_MAX}, {"and", HAUL_REDUCE_AND}, \
           {"or", HAUL_REDUCE_OR}, {"xor", HAUL_REDUCE_XOR})
#define ATTR_ELEMENT TYPE("element")
#define ATTR_TRANSFER TYPE("transfer")
#define ATTR_POLICY                                                                                 \
    CHOICE("policy", false, {"evict_normal", HAUL_EVICT_NORMAL}, {"evict_first", HAUL_EVICT_FIRST}, \
           {"evict_last", HAUL_EVICT_LAST}, {"no_allocate", HAUL_NO_ALLOCATE})
#define ATTR_ACCESS CHOICE("access", false, {"read", HAUL_READ}, {"write", HAUL_WRITE}, {"read_write", HAUL_READ_WRITE})
#define ATTR_ATOMIC                                                                                                             \
    CHOICE("op", false, {"add", HAUL_ATOMIC_ADD}, {"min", HAUL_ATOMIC_MIN}, {"max", HAUL_ATOMIC_MAX}, {"and", HAUL_ATOMIC_AND}, \
           {"or", HAUL_ATOMIC_OR}, {"xor", HAUL_ATOMIC_XOR}, {"exchange", HAUL_ATOMIC_EXCHANGE})
#define ATTR_ORDER                                                                                         \
    CHOICE("order", true, {"relaxed", HAUL_RELAXED}, {"acquire", HAUL_ACQUIRE}, {"release", HAUL_RELEASE}, \
           {"acq_rel", HAUL_ACQ_REL}, {"seq_cst", HAUL_SEQ_CST})
#define ATTR_SCOPE                                                                                                     \
    CHOICE("scope", true, {"device", HAUL_SCOPE_DEVICE}, {"block", HAUL_SCOPE_BLOCK}, {"cluster", HAUL_SCOPE_CLUSTER}, \
           {"system", HAUL_SCOPE_SYSTEM})
#define ATTR_SHUFFLE                                                                                          \
    CHOICE("mode", true, {"index", HAUL_SHUFFLE_INDEX}, {"up", HAUL_SHUFFLE_UP}, {"down", HAUL_SHUFFLE_DOWN}, \
           {"xor", HAUL_SHUFFLE_XOR})
#define ATTR_QUEUE                                                                                                    \
    CHOICE("queue", false, {"copies", HL_QUEUE_COPIES}, {"stores", HL_QUEUE_STORES}, {"products", HL_QUEUE_PRODUCTS}, \
           {"store_reads", HL_QUEUE_STORE_READS})
#define ATTR_COPY_FLAGS \
    FLAGS("flags", true, {"bypass_l1", HAUL_COPY_BYPASS_L1}, {"skip", HAUL_COPY_SKIP}, {"zero_fill", HAUL_COPY_ZERO_FILL})
#define ATTR_GATHER_FLAGS FLAGS("flags", true, {"async", HAUL_GATHER_ASYNC}, {"buffer", HAUL_GATHER_BUFFER})
#define ATTR_BULK_FLAGS                                                                                                      \
    FLAGS("flags", true, {"expect", HAUL_BULK_EXPECT}, {"arrive", HAUL_BULK_ARRIVE}, {"evict_first", HAUL_BULK_EVICT_FIRST}, \
          {"evict_last", HAUL_BULK_EVICT_LAST})
#define ATTR_KINDS                                                                                           \
    FLAGS("kinds", true, {"alu", HAUL_SCHED_ALU}, {"valu", HAUL_SCHED_VALU}, {"salu", HAUL_SCHED_SALU},      \
          {"matrix", HAUL_SCHED_MATRIX}, {"vmem", HAUL_SCHED_VMEM}, {"vmem_read", HAUL_SCHED_VMEM_READ},     \
          {"vmem_write", HAUL_SCHED_VMEM_WRITE}, {"lds", HAUL_SCHED_LDS}, {"lds_read", HAUL_SCHED_LDS_READ}, \
          {"lds_write", HAUL_SCHED_LDS_WRITE}, {"transcendental", HAUL_SCHED_TRANSCENDENTAL})
#define ATTR_EFFECTS                                                                                                             \
    FLAGS("effects", true, {"reads", HAUL_EFFECT_READS}, {"writes", HAUL_EFFECT_WRITES}, {"convergent", HAUL_EFFECT_CONVERGENT}, \
          {"volatile", HAUL_EFFECT_VOLATILE}, {"unchecked", HAUL_INTRINSIC_UNCHECKED})

/* The table's short names for effects. */
enum {
    PURE = HL_IS_PURE,
    READS = HL_IS_READS,
    WRITES = HL_IS_WRITES,
    ASYNC = HL_IS_ASYNC,
    CONVERGENT = HL_IS_CONVERGENT,
    ORDERED = HL_IS_ORDERED,
    JUMPS = HL_IS_JUMPS,
    SYNCS = HL_IS_SYNCS,
    COPIES = HL_IS_COPIES,
    LANEWISE = HL_IS_LANEWISE,
    COMMUTES = HL_IS_COMMUTES,
    VALUES = HL_IS_VALUES,
    DIVIDES = HL_IS_DIVIDES,
    EXPANDS = HL_IS_EXPANDS,
    TEXT = HL_IS_TEXT,
    SECOND_TEXT = HL_IS_SECOND_TEXT,
    SYNTAX = HL_IS_SYNTAX,
    BLOCKWIDE = HL_IS_BLOCKWIDE,
    TILE = HL_IS_TILE,
    INTERNAL = HL_IS_INTERNAL
};

#define ATTRS(a, b, c, ...) {ATTR_##a, ATTR_##b, ATTR_##c}

const hl_op_info hl_op_table[HL_OPCODE_COUNT] = {
#define OP(code, name, operands, result, effects, needs, ...) \
    {name, operands, HL_RESULT_##result, effects, needs, ATTRS(__VA_ARGS__, NONE, NONE, NONE)},
#include "ir/ops.def"
#undef OP
};

uint32_t hl_fixed_operands(hl_opcode code) {
    const char *letters = hl_op_table[code].operands;
    size_t length = strlen(letters);
    return (uint32_t)(length && letters[length - 1] == '*' ? length - 2 : length);
}

char hl_operand_letter(hl_opcode code, uint32_t index) {
    uint32_t fixed = hl_fixed_operands(code);
    return hl_op_table[code].operands[index < fixed ? index : fixed];
}

const char *hl_attr_word_of(const hl_attr_info *attr, int64_t value) {
    for (const hl_attr_word *word = attr->words; word->word; word++)
        if (word->value == value) return word->word;
    return NULL;
}
