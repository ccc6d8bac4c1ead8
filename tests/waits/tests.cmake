set_tests_properties(waits_runs PROPERTIES LABELS device)
