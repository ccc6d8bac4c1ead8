add_library(linker-fake MODULE driver/fake/behaviour.c driver/fake/defaults.c cache/fake/linker.c)
target_include_directories(linker-fake PRIVATE . "${PROJECT_SOURCE_DIR}/jit")
target_compile_options(linker-fake PRIVATE -Wno-unused-parameter)
set_target_properties(linker-fake PROPERTIES C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

add_executable(haul-alone cache/alone/main.c)
target_link_libraries(haul-alone PRIVATE haul::runtime)

target_link_libraries(cache_helpers PUBLIC command_helpers driver_helpers)
target_compile_definitions(cache_helpers PUBLIC FAKE_LINKER="$<TARGET_FILE:linker-fake>")
add_dependencies(cache_helpers linker-fake haul-alone)
target_link_options(cache_trouble PRIVATE "LINKER:--wrap=write")
set_tests_properties(cache_devices PROPERTIES LABELS device)
