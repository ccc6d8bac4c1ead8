/* What the AMD linker refuses. */
#include "codegen/amd_link.h"
#include "link/objects.h"

#include <stdlib.h>
#include <string.h>

static void assert_refused(const char *llvm_ir, const char *words) {
    hl_text object = compile_object(llvm_ir, "gfx942"), linked = {0};
    ASSERT_FAILS(hl_amd_link(object.data, object.length, &linked, &diag), HAUL_ERROR_UNSUPPORTED, words);
    ck_assert_uint_eq(linked.length, 0);
    hl_text_release(&object);
}

START_TEST(an_undefined_symbol_is_named) {
    assert_refused("declare void @elsewhere()\n"
                   "define amdgpu_kernel void @k() {\n  call void @elsewhere()\n  ret void\n}\n",
                   "the undefined symbol 'elsewhere'");
}
END_TEST

START_TEST(an_address_in_loaded_data_is_refused) {
    assert_refused("@target = addrspace(1) global i32 1\n@pointer = addrspace(1) global ptr addrspace(1) @target\n",
                   "section .data refers to 'target' by AMDGPU relocation 3");
}
END_TEST

START_TEST(other_files_are_refused) {
    hl_text object = compile_object(plain_kernel, "gfx942"), linked = {0}, again = {0};
    ASSERT_FAILS(hl_amd_link("text", 4, &again, &diag), HAUL_ERROR_INTERNAL, "not an ELF file");
    ASSERT_FAILS(hl_amd_link(object.data, object.length - 1, &again, &diag), HAUL_ERROR_INTERNAL, "section table lies outside");
    ASSERT_OK(hl_amd_link(object.data, object.length, &linked, &diag));
    ASSERT_FAILS(hl_amd_link(linked.data, linked.length, &again, &diag), HAUL_ERROR_INTERNAL, "not a relocatable object");
    hl_text_release(&object);
    hl_text_release(&linked);
}
END_TEST

START_TEST(damage_to_any_byte_gives_a_status) {
    hl_text object = compile_object(rich_kernel, "gfx942");
    uint64_t seed = 1;
    int refused = 0;
    for (size_t at = 0; at < object.length; at++) {
        char intact = object.data[at];
        object.data[at] = (char)(intact ^ 1 << next_random(&seed) % 8);
        hl_text linked = {0};
        refused += hl_amd_link(object.data, object.length, &linked, NULL) != HAUL_OK;
        hl_text_release(&linked);
        object.data[at] = intact;
    }
    ck_assert_int_gt(refused, 500);
    hl_text_release(&object);
}
END_TEST

void add_tests(TCase *tests) {
    if (!have_tool("llc")) skip_suite("needs llc");
    tcase_add_test(tests, an_undefined_symbol_is_named);
    tcase_add_test(tests, an_address_in_loaded_data_is_refused);
    tcase_add_test(tests, other_files_are_refused);
    tcase_add_test(tests, damage_to_any_byte_gives_a_status);
}
