# These run no kernel, so a GPU or a simulator would add nothing.
set_tests_properties(conformance_compile conformance_coverage conformance_ptxas PROPERTIES LABELS "")

# A process for each case would spend most of its time starting LLVM, or looking for leaks. Only a GPU's faults need one.
set_tests_properties(conformance_compile conformance_ptxas PROPERTIES ENVIRONMENT CK_FORK=no)
if(HAUL_SANITIZE)
  set_tests_properties(conformance_run PROPERTIES ENVIRONMENT CK_FORK=no)
  # Nearly all of its time is in LLVM, which the sanitizers do not see into.
  set_property(TEST conformance_compile APPEND PROPERTY ENVIRONMENT HAUL_TEST_DEVICES=cpu:sm_90,cpu:gfx942)
endif()
