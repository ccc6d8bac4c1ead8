/* Reads expressions, by precedence climbing. */
#include "text/reader.h"

#include <math.h>

static hl_node *new_node(hl_reader *r, hl_node_kind kind, hl_position at) {
    hl_node *node = HL_NEW(&r->source->arena, hl_node, 1);
    node->kind = kind;
    node->at = at;
    return node;
}

/* A long chain such as a + b + c + ... grows tall without any nesting in the text. */
static hl_node *adopt(hl_reader *r, hl_node *node, hl_node *children) {
    node->first = children;
    for (const hl_node *child = children; child; child = child->next)
        if (child->height >= node->height) node->height = child->height + 1;
    if (node->height > HL_MAX_SYNTAX_DEPTH)
        hl_source_fail(r->source, node->at, HAUL_ERROR_LIMIT, "an expression is at most %d operations deep; split it with let",
                       HL_MAX_SYNTAX_DEPTH);
    return node;
}

static hl_node *read_item(hl_reader *r, bool may_have_label) {
    hl_symbol *label = NULL;
    if (may_have_label && r->token.kind == HL_TOKEN_NAME) {
        hl_token after = hl_reader_peek(r);
        if (hl_token_is(&after, "=")) {
            label = hl_read_name(r, "an attribute");
            hl_reader_next(r);
        }
    }
    hl_node *item = hl_read_expression(r);
    item->label = label;
    return item;
}

hl_node *hl_read_list(hl_reader *r, const char *close) {
    hl_node *first = NULL, **tail = &first;
    r->brackets++;
    if (*close == ']' && hl_token_is(&r->token, close)) hl_unexpected(r, "a value");
    while (!hl_token_is(&r->token, close)) {
        *tail = read_item(r, *close == ')');
        tail = &(*tail)->next;
        if (!hl_accept(r, ",") && !hl_token_is(&r->token, close)) hl_unexpected(r, *close == ')' ? "',' or ')'" : "',' or ']'");
    }
    r->brackets--;
    hl_reader_next(r);
    return first;
}

hl_node *hl_read_word(hl_reader *r, const char *expected) {
    hl_node *node = new_node(r, HL_NODE_NAME, r->token.at);
    node->name = hl_read_name(r, expected);
    if (!hl_accept_here(r, "(")) return node;
    node->kind = HL_NODE_CALL;
    return adopt(r, node, hl_read_list(r, ")"));
}

static bool is_number(const hl_token *token) {
    return token->kind == HL_TOKEN_NUMBER || hl_token_is(token, "inf") || hl_token_is(token, "nan");
}

static hl_node *read_literal(hl_reader *r) {
    const hl_token *token = &r->token;
    hl_node *node = new_node(r, HL_NODE_NUMBER, token->at);
    if (token->kind == HL_TOKEN_NUMBER) node->number = hl_token_number(r->source, token);
    else if (is_number(token)) node->number = (hl_number){.is_real = true, .real = *token->text == 'i' ? INFINITY : NAN};
    else if (token->kind == HL_TOKEN_STRING) {
        node->kind = HL_NODE_STRING;
        node->string = hl_token_string(r->source, token);
    } else {
        node->kind = HL_NODE_BOOL;
        node->number.integer = hl_token_is(token, "true");
    }
    hl_reader_next(r);
    return node;
}

static hl_node *read_atom(hl_reader *r) {
    const hl_token *token = &r->token;
    hl_position at = token->at;
    if (is_number(token) || token->kind == HL_TOKEN_STRING || hl_token_is(token, "true") || hl_token_is(token, "false"))
        return read_literal(r);
    if (hl_accept(r, "?")) return adopt(r, new_node(r, HL_NODE_DYNAMIC, at), hl_accept(r, "*") ? hl_read_expression(r) : NULL);
    if (!hl_accept(r, "(")) return hl_read_word(r, "a value");
    r->brackets++;
    hl_node *inner = hl_read_expression(r);
    r->brackets--;
    hl_expect(r, ")", "to close the '('");
    return inner;
}

static hl_node *read_indexed(hl_reader *r) {
    hl_node *base = read_atom(r);
    if (!hl_accept_here(r, "[")) return base;
    base->next = hl_read_list(r, "]");
    if (hl_continues(r, &r->token) && hl_token_is(&r->token, "["))
        hl_source_fail(r->source, r->token.at, HAUL_ERROR_SYNTAX, "write all indices in one pair of brackets, as in x[i, j]");
    return adopt(r, new_node(r, HL_NODE_INDEX, base->at), base);
}

static hl_node *read_place(hl_reader *r, hl_position at) {
    hl_node *place = read_indexed(r);
    if (place->kind != HL_NODE_INDEX)
        hl_source_fail(r->source, at, HAUL_ERROR_SYNTAX, "'&' gives the place of an indexed view, as in &x[i]");
    place->kind = HL_NODE_PLACE;
    return place;
}

static const hl_operator *operator_at(const hl_reader *r, bool prefix) {
    return r->token.kind == HL_TOKEN_SIGN ? hl_operator_of_sign(r->token.text, r->token.length, prefix) : NULL;
}

static hl_node *read_prefixed(hl_reader *r);

static hl_node *read_after_sign(hl_reader *r, const hl_operator *sign, hl_position at) {
    /* The sign is part of the literal, or -128i8 could not be written. */
    bool negative_number = sign->code == HL_NEG && is_number(&r->token);
    hl_node *node = negative_number ? read_literal(r) : adopt(r, new_node(r, HL_NODE_OPERATOR, at), read_prefixed(r));
    node->at = at;
    if (negative_number) node->negative = true;
    else node->sign = sign;
    return node;
}

static hl_node *read_prefixed(hl_reader *r) {
    hl_reader_descend(r, &r->expression_depth, "expressions");
    hl_position at = r->token.at;
    const hl_operator *sign = operator_at(r, true);
    hl_node *node;
    if (sign) {
        hl_reader_next(r);
        node = read_after_sign(r, sign, at);
    } else node = hl_accept(r, "&") ? read_place(r, at) : read_indexed(r);
    r->expression_depth--;
    return node;
}

static hl_node *read_binary(hl_reader *r, hl_level loosest) {
    hl_node *left = read_prefixed(r);
    for (bool compared = false;;) {
        const hl_operator *sign = operator_at(r, false);
        if (!sign || sign->level < loosest || !hl_continues(r, &r->token)) return left;
        if (compared && sign->level == HL_LEVEL_COMPARE)
            hl_source_fail(r->source, r->token.at, HAUL_ERROR_SYNTAX, "comparisons do not chain; join them with &&");
        compared = sign->level == HL_LEVEL_COMPARE;
        hl_node *node = new_node(r, HL_NODE_OPERATOR, r->token.at);
        node->sign = sign;
        hl_reader_next(r);
        left->next = read_binary(r, sign->level + 1);
        left = adopt(r, node, left);
    }
}

hl_node *hl_read_expression(hl_reader *r) { return read_binary(r, HL_LEVEL_ANY); }
