find_package(Threads REQUIRED)

add_library(keel_loads OBJECT loads.c large_merge.c support.c)
target_include_directories(keel_loads PUBLIC ${keel_include_dirs})
target_link_libraries(keel_loads PUBLIC Threads::Threads)

add_executable(keel-load main.c)
target_link_libraries(keel-load PRIVATE keel_loads keel::keel)

add_executable(keel-span EXCLUDE_FROM_ALL span.c)
target_link_libraries(keel-span PRIVATE keel_loads keel_objects)

# The library once more, with each atomic write counted.
add_library(keel_counted OBJECT EXCLUDE_FROM_ALL ${keel_sources})
target_link_libraries(keel_counted PUBLIC keel_internal)
target_compile_options(keel_counted PRIVATE -O1 -Wno-unused-value
    -include stress/perf/counted_atomics.h)
set_target_properties(keel_counted PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(keel-counts EXCLUDE_FROM_ALL counts.c shared_lines.c)
target_link_libraries(keel-counts PRIVATE keel_loads keel_counted)
foreach(name system_allocate page_pool_take page_pool_take_many stack_push stack_push_many stack_pop
        stack_pop_many stack_pop_all bitset_add bitset_remove eventcount_signal)
    target_link_options(keel-counts PRIVATE LINKER:--wrap=${name})
endforeach()
