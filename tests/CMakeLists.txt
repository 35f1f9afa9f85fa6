# Each *_test.c is one cmocka program: spine/hold_test.c builds bin/spine_hold_test, which ctest
# knows as spine/hold. A subdirectory that needs more has a CMakeLists.txt of its own.

pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# The model, the gates and the counting allocator. They need no cmocka, so stress suites link them.
file(GLOB base_sources CONFIGURE_DEPENDS support/*.c)
add_library(keel_test_base STATIC ${base_sources})
target_link_libraries(keel_test_base PUBLIC keel_testing)

file(GLOB fixture_sources CONFIGURE_DEPENDS support/fixture/*.c)
add_library(keel_test_support STATIC ${fixture_sources})
target_link_libraries(keel_test_support PUBLIC keel_test_base PkgConfig::cmocka)
target_compile_definitions(keel_test_support PUBLIC
    KEEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}" KEEL_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

# Builds all that ctest runs.
add_custom_target(tests)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.c)
foreach(source ${test_sources})
    string(REGEX REPLACE "_test\\.c$" "" name ${source})
    string(REPLACE / _ program ${name}_test)
    add_executable(${program} ${source})
    target_link_libraries(${program} PRIVATE keel_test_support)
    add_dependencies(tests ${program})
    add_test(NAME ${name} COMMAND ${program})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

keel_add_present(examples package runtime/store)
if(CMAKE_CXX_COMPILER_LOADED)
    add_subdirectory(cpp)
endif()
