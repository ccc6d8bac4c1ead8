/* docs/text.md keeps step with the op table, and its examples parse. */
#include "base/text.h"
#include "support/kernel_text.h"
#include "text/usage.h"

#include <stdlib.h>
#include <string.h>

static void assert_words_listed(const char *manual, const hl_attr_info *attr) {
    hl_text words = {0};
    for (const hl_attr_word *word = attr->words; word->word; word++)
        hl_text_format(&words, "%s%s", word == attr->words ? "| `" : " ", word->word);
    hl_text_add(&words, "` |");
    ck_assert_msg(count_of(manual, words.data) == 1, "docs/text.md should list for %s: %s", attr->name, words.data);
    hl_text_release(&words);
}

START_TEST(it_lists_the_ops_of_the_table_in_order) {
    char *manual = read_source_file("docs/text.md");
    ASSERT_CONTAINS(manual, "## Ops");
    const char *at = strstr(strstr(manual, "## Ops"), "```text") + strlen("```text");
    hl_arena arena = {0};
    for (int code = 0; code < HL_OPCODE_COUNT; code++) {
        const hl_op_info *info = &hl_op_table[code];
        if (info->effects & (HL_IS_SYNTAX | HL_IS_INTERNAL)) continue;
        const char *usage = hl_op_usage(&arena, code);
        at += strspn(at, " \n");
        ck_assert_msg(strncmp(at, usage, strlen(usage)) == 0, "docs/text.md should have %s before: %.40s", usage, at);
        at += strlen(usage);
        for (int i = 0; i < HL_MAX_ATTRS && info->attrs[i]; i++)
            if (info->attrs[i]->words) assert_words_listed(manual, info->attrs[i]);
    }
    ck_assert_msg(strncmp(at, "\n```", 4) == 0, "the table has no op for: %.40s", at);
    hl_arena_release(&arena);
    free(manual);
}
END_TEST

START_TEST(its_examples_parse) {
    char *manual = read_source_file("docs/text.md");
    int examples = 0;
    for (char *at = manual, *end; (at = strstr(at, "```haul\n")) && (end = strstr(at, "\n```")); at = end + 1, examples++) {
        *end = 0;
        haul_kernel_destroy(parsed_kernel(strchr(at, '\n')));
    }
    ck_assert_int_gt(examples, 0);
    free(manual);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, it_lists_the_ops_of_the_table_in_order);
    tcase_add_test(tests, its_examples_parse);
}
