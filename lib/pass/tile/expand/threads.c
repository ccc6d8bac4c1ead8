/* A layout as arithmetic on a thread's ids, and a tile's registers. */
#include "pass/tile/expand/expand.h"

hl_op *hl_element_at(const hl_expander *x, hl_op *value, hl_index index) {
    return hl_is_tile(value) ? x->registers[value->id][hl_layout_register(value->tile->layout, index)] : value;
}

/* The number that `size` digits' worth of an id make, from the digit at `position` on. */
static hl_op *digits_of(hl_emitter *e, const hl_layout *layout, hl_tier tier, uint32_t position, int64_t size) {
    int64_t weight = 1;
    for (uint32_t i = 0; i < position; i++) weight *= layout->digits[tier][i].size;
    hl_op *id = tier == HL_BY_LANE ? hl_emit(e, HL_LANE_ID, HAUL_I32, 0, NULL) : hl_team_warp_id(e);
    hl_op *number = hl_binary_int(e, HL_DIV, id, weight);
    return weight * size == hl_layout_size(layout, tier) ? number : hl_binary_int(e, HL_REM, number, size);
}

hl_op *hl_digit_of_thread(hl_emitter *e, const hl_layout *layout, hl_tier tier, uint32_t position) {
    return digits_of(e, layout, tier, position, layout->digits[tier][position].size);
}

/* The product of the sizes of the digits from `*position` on that count as one, which it moves past. */
static int64_t run_at(const hl_layout *layout, hl_tier tier, uint32_t *position) {
    const hl_digit *first = &layout->digits[tier][*position];
    int64_t size = 1;
    for (const hl_digit *digit = first;
         *position < layout->count[tier] && digit->dim == first->dim && digit->step == first->step * size; digit++, ++*position)
        size *= digit->size;
    return size;
}

hl_position hl_position_of(hl_emitter *e, const hl_layout *layout) {
    hl_position position;
    for (uint32_t d = 0; d < HAUL_MAX_RANK; d++) position.at[d] = hl_i32(e, 0);
    for (hl_tier tier = HL_BY_WARP; tier >= HL_BY_LANE; tier--)
        for (uint32_t next = 0, at = 0; at < layout->count[tier]; at = next) {
            const hl_digit *digit = &layout->digits[tier][at];
            int64_t size = run_at(layout, tier, &next);
            if (digit->dim == HL_COPY) continue;
            hl_op *part = hl_binary_int(e, HL_MUL, digits_of(e, layout, tier, at, size), digit->step);
            position.at[digit->dim] = hl_binary(e, HL_ADD, position.at[digit->dim], part);
        }
    return position;
}

hl_op *hl_is_first_holder(hl_emitter *e, const hl_layout *layout) {
    hl_op *is_first = hl_int(e->k, HAUL_BOOL, 1);
    for (hl_tier tier = HL_BY_LANE; tier < HL_TIERS; tier++)
        for (uint32_t next = 0, at = 0; at < layout->count[tier]; at = next) {
            int64_t size = run_at(layout, tier, &next);
            if (layout->digits[tier][at].dim == HL_COPY)
                is_first = hl_binary(e, HL_AND, is_first, hl_binary_int(e, HL_EQ, digits_of(e, layout, tier, at, size), 0));
        }
    return is_first;
}

hl_op *hl_is_element(hl_emitter *e, const hl_layout *layout, const hl_position *position, hl_index index, hl_index shape) {
    hl_index lane = hl_layout_index(layout, HL_BY_LANE, hl_layout_size(layout, HL_BY_LANE) - 1);
    hl_index warp = hl_layout_index(layout, HL_BY_WARP, hl_layout_size(layout, HL_BY_WARP) - 1);
    hl_op *holds = hl_int(e->k, HAUL_BOOL, 1);
    for (uint32_t d = 0; d < HAUL_MAX_RANK; d++) {
        int64_t room = shape.at[d] - index.at[d];
        if (room <= 0) return hl_int(e->k, HAUL_BOOL, 0);
        if (room <= lane.at[d] + warp.at[d]) holds = hl_binary(e, HL_AND, holds, hl_binary_int(e, HL_LT, position->at[d], room));
    }
    return holds;
}

static bool are_neighbours(const hl_op *low, const hl_op *high) {
    return low->code == HL_EXTRACT && high->code == HL_EXTRACT && low->args[0] == high->args[0] &&
           high->attr[0] == low->attr[0] + 1;
}

hl_op *hl_gather_lanes(hl_emitter *e, hl_op *const *lanes, uint32_t count) {
    haul_type type = hl_vector(lanes[0]->type, count);
    bool is_whole = lanes[0]->code == HL_EXTRACT && lanes[0]->args[0]->type == type;
    for (uint32_t i = 1; i < count; i++) is_whole &= are_neighbours(lanes[i - 1], lanes[i]);
    if (is_whole) return lanes[0]->args[0];
    uint32_t each = hl_bits(type) == 8 ? 4 : 2; /* in a word */
    if (hl_bits(type) * each != 32 || count % each) return hl_pack(e, lanes, count);
    hl_op *words[HAUL_MAX_LANES / 2];
    for (uint32_t i = 0; i < count; i += each) {
        hl_op *from = lanes[i]->code == HL_EXTRACT && lanes[i]->attr[0] % each == 0 ? lanes[i]->args[0] : NULL;
        for (uint32_t j = i + 1; from && j < i + each; j++) from = are_neighbours(lanes[j - 1], lanes[j]) ? from : NULL;
        if (from && hl_lanes(from->type) % each == 0)
            words[i / each] = hl_extract(e, hl_bitcast(e, hl_vector(HAUL_U32, hl_lanes(from->type) / each), from),
                                         (uint32_t)lanes[i]->attr[0] / each);
        else words[i / each] = hl_bitcast(e, HAUL_U32, hl_pack(e, lanes + i, each));
    }
    return hl_bitcast(e, type, hl_pack(e, words, count / each));
}

/* A bitcast or a mask that every byte has is done on their word, which is then the one that was loaded. */
hl_op *hl_word_of(hl_emitter *e, hl_op *const *bytes, uint32_t count) {
    hl_op *inner[sizeof(uint32_t)] = {0};
    bool are_cast = true, are_masked = true;
    for (uint32_t i = 0; i < count; i++) {
        are_cast = are_cast && bytes[i]->code == HL_BITCAST && bytes[i]->args[0]->type == bytes[0]->args[0]->type;
        are_masked =
            are_masked && bytes[i]->code == HL_AND && hl_is_const(bytes[i]->args[1]) && bytes[i]->args[1] == bytes[0]->args[1];
        if (!are_cast && !are_masked)
            return hl_convert(e, HAUL_U32, hl_bitcast(e, hl_unsigned_of_size(count), hl_gather_lanes(e, bytes, count)));
        inner[i] = bytes[i]->args[0];
    }
    hl_op *word = hl_word_of(e, inner, count);
    return are_cast ? word : hl_binary_int(e, HL_AND, word, (bytes[0]->args[1]->attr[0] & UINT8_MAX) * 0x01010101);
}

hl_op *hl_get_register(hl_emitter *e, const hl_storage *storage, uint32_t number) {
    return hl_extract(e, hl_get(e, storage->variables[number / storage->lanes]), number % storage->lanes);
}

void hl_set_register(hl_emitter *e, const hl_storage *storage, uint32_t number, hl_op *value) {
    hl_op *variable = storage->variables[number / storage->lanes];
    if (storage->lanes > 1) {
        value = HL_EMIT(e, HL_INSERT, variable->type, hl_get(e, variable), value);
        value->attr[0] = number % storage->lanes;
    }
    hl_set(e, variable, value);
}
