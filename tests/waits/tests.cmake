set_tests_properties(waits_runs PROPERTIES LABELS device)
# A process for each case would spend most of its time starting LLVM, or looking for leaks.
set_tests_properties(waits_counts waits_lowlevel PROPERTIES ENVIRONMENT CK_FORK=no)
