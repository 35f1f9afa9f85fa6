file(GLOB suite_sources CONFIGURE_DEPENDS harness/*.c suites/*.c)
add_executable(keel-stress ${suite_sources})
target_link_libraries(keel-stress PRIVATE keel_test_base)
target_compile_definitions(keel-stress PRIVATE KEEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# `freeze` names the frames of a stack with dladdr(), and lets the maintenance thread take its
# signal.
set_target_properties(keel-stress PROPERTIES ENABLE_EXPORTS ON)
target_link_options(keel-stress PRIVATE LINKER:--wrap=maintenance_main)
# `crash` believes only the syncs that it sees being made.
target_link_options(keel-stress PRIVATE LINKER:--wrap=fsync LINKER:--wrap=fdatasync)

keel_add_present(fuzz perf)
