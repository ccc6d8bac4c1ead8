# These run no kernel, so a GPU or a simulator would add nothing.
set_tests_properties(conformance_compile conformance_coverage conformance_ptxas PROPERTIES LABELS "")
