keel_add_present(fuzz perf)
