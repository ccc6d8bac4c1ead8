# Each NAME.c is a program that checks its own result, and so also the test example_NAME.
file(GLOB sources CONFIGURE_DEPENDS *.c)
find_program(HAUL_CLANG NAMES clang-22 clang HINTS "${LLVM22_TOOLS_DIR}" NO_CACHE)
if(NOT HAUL_CLANG)
  list(FILTER sources EXCLUDE REGEX finite_elements)
  add_test(NAME example_finite_elements COMMAND "${CMAKE_COMMAND}" -E echo "SKIPPED: needs clang")
  set_tests_properties(example_finite_elements PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
endif()
foreach(source ${sources})
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE haul::haul m)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  add_test(NAME example_${name} COMMAND ${name})
  set_tests_properties(example_${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS device)
endforeach()

# pointwise.inc is the bitcode's bytes, as an array's initialiser.
if(HAUL_CLANG)
  add_custom_command(OUTPUT pointwise.inc DEPENDS user/pointwise.c ../cmake/bytes.cmake
                     COMMAND "${HAUL_CLANG}" -O2 -fno-math-errno -emit-llvm -c "${CMAKE_CURRENT_SOURCE_DIR}/user/pointwise.c" -o pointwise.bc
                     COMMAND "${CMAKE_COMMAND}" -DFROM=pointwise.bc -DTO=pointwise.inc -P "${PROJECT_SOURCE_DIR}/cmake/bytes.cmake")
  add_library(example_pointwise STATIC user/pointwise.c pointwise.inc)
  target_include_directories(example_pointwise INTERFACE "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(example_pointwise INTERFACE m)
  target_link_libraries(finite_elements PRIVATE example_pointwise)
endif()

# The matrix examples take a device, so they also run on the model of each kind of matrix unit.
foreach(chip sm_75 sm_80 sm_90 sm_100 gfx942 gfx1100)
  add_test(NAME example_fused_gemm_${chip} COMMAND fused_gemm cpu:${chip})
  add_test(NAME example_attention_${chip} COMMAND attention cpu:${chip})
endforeach()
foreach(chip sm_80 sm_90 gfx942)
  add_test(NAME example_attention_${chip}_bf16 COMMAND attention cpu:${chip} bf16 65)
endforeach()

# It is written against cuda.h, and needs a driver to run.
find_path(HAUL_CUDA_INCLUDE_DIR cuda.h HINTS "$ENV{CUDA_HOME}/include" /usr/local/cuda/include)
if(HAUL_CUDA_INCLUDE_DIR)
  add_executable(own_context cuda/own_context.c)
  target_include_directories(own_context SYSTEM PRIVATE "${HAUL_CUDA_INCLUDE_DIR}")
  target_link_libraries(own_context PRIVATE haul::haul ${CMAKE_DL_LIBS})
  set_target_properties(own_context PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  add_test(NAME example_own_context COMMAND own_context)
  set_tests_properties(example_own_context PROPERTIES SKIP_RETURN_CODE 77 LABELS "device;needs-sm_75")
endif()

find_program(HAUL_LUAJIT luajit)
if(HAUL_LUAJIT AND NOT HAUL_SANITIZE)
  add_test(NAME example_lua COMMAND "${HAUL_LUAJIT}" "${CMAKE_CURRENT_SOURCE_DIR}/scale.lua" $<TARGET_FILE:haul>)
endif()
