file(GLOB suite_sources CONFIGURE_DEPENDS kit/*.c suites/*.c)
add_executable(keel-stress ${suite_sources})
target_link_libraries(keel-stress PRIVATE keel_test_kit)

keel_add_present(fuzz perf)
