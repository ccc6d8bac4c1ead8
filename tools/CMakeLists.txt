file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(haul-command ${sources})
target_link_libraries(haul-command PRIVATE haul_kernels haul Threads::Threads m)
set_target_properties(haul-command PROPERTIES OUTPUT_NAME haul)

# The tuner looks for its worker beside libhaul.
add_executable(haul-worker worker/main.c)
target_include_directories(haul-worker PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_compile_definitions(haul-worker PRIVATE HAUL_SONAME="$<TARGET_SONAME_FILE_NAME:haul>")
target_link_libraries(haul-worker PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(haul-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<TARGET_FILE_DIR:haul>" BUILD_RPATH "$ORIGIN")
add_dependencies(haul haul-worker)
