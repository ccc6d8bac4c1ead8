file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(haul-bench ${sources})
target_include_directories(haul-bench PRIVATE .)
target_link_libraries(haul-bench PRIVATE haul_kernels haul ${CMAKE_DL_LIBS})

add_test(NAME bench_smoke COMMAND haul-bench --smoke)
set_tests_properties(bench_smoke PROPERTIES TIMEOUT 900)
