# Each NAME.c is a program that checks its own result, and so also the test example_NAME.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE haul::haul m)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  add_test(NAME example_${name} COMMAND ${name})
  set_tests_properties(example_${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS device)
endforeach()

# The matrix examples take a device, so they also run on the model of each kind of matrix unit.
foreach(chip sm_75 sm_80 sm_90 gfx942 gfx1100)
  add_test(NAME example_fused_gemm_${chip} COMMAND fused_gemm cpu:${chip})
  add_test(NAME example_attention_${chip} COMMAND attention cpu:${chip})
endforeach()
foreach(chip sm_80 sm_90 gfx942)
  add_test(NAME example_attention_${chip}_bf16 COMMAND attention cpu:${chip} bf16 65)
endforeach()
