add_library(keel_store_support STATIC
    support/damage.c support/forge.c support/keelctl.c support/linked.c support/sample.c
    support/scratch.c support/tap.c)
target_link_libraries(keel_store_support PUBLIC keel_test_support)
target_compile_definitions(keel_store_support PRIVATE EMULATOR="${CMAKE_CROSSCOMPILING_EMULATOR}")

file(GLOB_RECURSE store_tests RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *_test.c)
foreach(source ${store_tests})
    string(REGEX REPLACE "\\.c$" "" name ${source})
    string(REPLACE / _ name ${name})
    target_link_libraries(runtime_store_${name} PRIVATE keel_store_support)
endforeach()
foreach(name cpus fork keelctl keelctl_salvage sched_backpressure)
    target_link_libraries(runtime_${name}_test PRIVATE keel_store_support)
endforeach()
add_dependencies(runtime_keelctl_test keelctl)
add_dependencies(runtime_store_files_compression_test keelctl)
add_dependencies(runtime_keelctl_salvage_test keelctl)

# Writes the sample store that tests/store/fixtures keeps for each format version.
add_executable(store_make_fixture make_fixture.c support/sample.c)
target_link_libraries(store_make_fixture PRIVATE keel_testing)
