target_link_libraries(robust_helpers INTERFACE tune_helpers)
target_link_options(robust_allocation PRIVATE "LINKER:--wrap=hl_malloc,--wrap=hl_realloc,--wrap=hl_free")
set_tests_properties(robust_threads PROPERTIES LABELS threads)
