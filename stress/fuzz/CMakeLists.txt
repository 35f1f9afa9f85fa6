add_library(keel_fuzz_reader STATIC queries.c reader.c sample.c wire.c)
target_link_libraries(keel_fuzz_reader PUBLIC keel_test_base)

add_executable(keel-fuzz-seeds seeds.c)
target_link_libraries(keel-fuzz-seeds PRIVATE keel_fuzz_reader)

add_executable(fuzz_findings_test findings_test.c)
target_link_libraries(fuzz_findings_test PRIVATE keel_fuzz_reader keel_test_support)
add_dependencies(tests fuzz_findings_test)
add_test(NAME fuzz/findings COMMAND fuzz_findings_test)

# `run` configures such a build.
if(KEEL_SANITIZE MATCHES fuzzer-no-link)
    add_executable(keel-fuzz target.c)
    target_link_libraries(keel-fuzz PRIVATE keel_fuzz_reader)
    target_link_options(keel-fuzz PRIVATE -fsanitize=fuzzer)
else() # Compiled, so that it is checked, but there is no libFuzzer to link.
    add_library(keel_fuzz_target OBJECT target.c)
    target_link_libraries(keel_fuzz_target PRIVATE keel_fuzz_reader)
endif()
