# It names no haul library, so that the command can link the shared one and the tests the one with inner functions visible.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(haul_kernels STATIC ${sources})
target_include_directories(haul_kernels PUBLIC . ../include)
target_link_libraries(haul_kernels PUBLIC m)
# Reports and findings name these lines as kernels/NAME.c, wherever the checkout lies.
target_compile_options(haul_kernels PRIVATE "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")
