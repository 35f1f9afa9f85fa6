add_executable(cpp_keel_test keel_test.cc)
target_link_libraries(cpp_keel_test PRIVATE keel_testing PkgConfig::cmocka)
target_compile_options(cpp_keel_test PRIVATE -O0) # It is slow to optimise, and soon run.
add_dependencies(tests cpp_keel_test window_join)
add_test(NAME cpp/keel COMMAND cpp_keel_test)
add_test(NAME cpp/window_join
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/window_join $<TARGET_FILE:window_join>)
