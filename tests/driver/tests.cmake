# The fake driver has a name like those in Python wheels, which haul takes for a HIP runtime once the process has loaded it.
foreach(fake amdhip64-fake old-fake)
  add_library(${fake} MODULE driver/fake/behaviour.c driver/fake/defaults.c)
  target_include_directories(${fake} PRIVATE "${PROJECT_SOURCE_DIR}/jit")
  target_compile_options(${fake} PRIVATE -Wno-unused-parameter)
  set_target_properties(${fake} PROPERTIES C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  add_dependencies(driver_helpers ${fake})
endforeach()
target_compile_definitions(old-fake PRIVATE FAKE_OLD)
target_compile_definitions(driver_helpers PUBLIC FAKE_DRIVER="$<TARGET_FILE:amdhip64-fake>" OLD_FAKE_DRIVER="$<TARGET_FILE:old-fake>")
target_link_options(driver_launches PRIVATE "LINKER:--wrap=hl_malloc,--wrap=hl_realloc,--wrap=hl_launch_check")

# Each of these tests is a file that compiles only if haul's declarations agree with the vendor's header.
function(add_header_test vendor header)
  find_path(HAUL_${vendor}_HEADERS ${header} HINTS ENV CUDA_HOME ENV ROCM_PATH PATHS /usr/local/cuda /opt/rocm PATH_SUFFIXES include)
  if(HAUL_${vendor}_HEADERS)
    add_test(NAME driver_${vendor}_header
             COMMAND "${CMAKE_C_COMPILER}" -std=gnu17 -fsyntax-only -x c ${ARGN} "-I${PROJECT_SOURCE_DIR}/jit"
                     "-I${HAUL_${vendor}_HEADERS}" "${CMAKE_CURRENT_SOURCE_DIR}/driver/headers/agree_${vendor}.h")
  else()
    add_test(NAME driver_${vendor}_header COMMAND "${CMAKE_COMMAND}" -E echo "SKIPPED: needs ${header}")
    set_tests_properties(driver_${vendor}_header PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
  endif()
endfunction()
add_header_test(cuda cuda.h)
add_header_test(hip hip/hip_runtime_api.h -D__HIP_PLATFORM_AMD__)
