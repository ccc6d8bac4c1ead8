file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(haul-command ${sources})
target_link_libraries(haul-command PRIVATE haul_kernels haul)
set_target_properties(haul-command PROPERTIES OUTPUT_NAME haul)
