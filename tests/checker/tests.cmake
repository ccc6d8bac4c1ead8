target_link_libraries(checker_mutation PRIVATE haul_kernels)
target_link_options(checker_memory PRIVATE "LINKER:--wrap=hl_malloc")
target_link_libraries(checker_guards PRIVATE haul_kernels)
target_link_libraries(checker_tiers PRIVATE haul_kernels)
