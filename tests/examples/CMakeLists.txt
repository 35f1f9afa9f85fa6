add_library(example_runner STATIC runner.c)
target_link_libraries(example_runner PUBLIC keel_test_support)
target_compile_definitions(example_runner PRIVATE EMULATOR="${CMAKE_CROSSCOMPILING_EMULATOR}")
add_dependencies(example_runner triangles upsert append)

foreach(name college diffs input resume triangles)
    target_link_libraries(examples_${name}_test PRIVATE example_runner)
endforeach()
