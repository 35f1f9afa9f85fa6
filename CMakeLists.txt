cmake_minimum_required(VERSION 3.22)
project(keel VERSION 0.2.0 DESCRIPTION "A multithreaded merge runtime" LANGUAGES C)

option(KEEL_DEVELOPER "Also build the tests, examples and stress suites" ${PROJECT_IS_TOP_LEVEL})
option(KEEL_INSTALL "Build keelctl and the static library, and install" ${PROJECT_IS_TOP_LEVEL})
option(KEEL_WERROR "Treat warnings as errors" OFF)
option(KEEL_LTO "Optimise the library across files in Release builds" ON)
set(KEEL_SANITIZE "" CACHE STRING "The value for -fsanitize=, such as thread")

# Every setting in this file is scoped to this directory, so a parent project keeps its own.
if(PROJECT_IS_TOP_LEVEL)
    if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
        set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
    endif()
    set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
    set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
    set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions($<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wvla
    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
    $<$<BOOL:${KEEL_WERROR}>:-Werror>)
if(KEEL_SANITIZE)
    add_compile_options(-fsanitize=${KEEL_SANITIZE} -fno-sanitize-recover=all
        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${KEEL_SANITIZE})
endif()

include(GNUInstallDirs)
include(runtime/package/dependencies.cmake)

file(GLOB_RECURSE keel_sources CONFIGURE_DEPENDS alloc/*.c spine/*.c runtime/store/*.c)
file(GLOB keel_runtime_sources CONFIGURE_DEPENDS runtime/*.c runtime/sched/*.c
    runtime/arrow/*.c runtime/rescale/*.c runtime/wire/*.c)
list(APPEND keel_sources ${keel_runtime_sources})
set(keel_include_dirs alloc/include spine/include runtime/include)
list(TRANSFORM keel_include_dirs PREPEND ${PROJECT_SOURCE_DIR}/)

# What code that sees the internal headers is compiled and linked with.
add_library(keel_internal INTERFACE)
target_include_directories(keel_internal INTERFACE ${PROJECT_SOURCE_DIR} ${keel_include_dirs})
target_compile_definitions(keel_internal INTERFACE ${keel_definitions})
target_link_libraries(keel_internal INTERFACE PkgConfig::keel_dependencies ${keel_system_libraries})

# The product's objects, compiled once for both libraries and for keelctl.
add_library(keel_objects OBJECT ${keel_sources})
target_link_libraries(keel_objects PUBLIC keel_internal)
target_compile_options(keel_objects PRIVATE -fno-plt -fno-semantic-interposition)
if(KEEL_LTO AND CMAKE_BUILD_TYPE STREQUAL Release)
    include(CheckIPOSupported)
    check_ipo_supported(RESULT keel_lto LANGUAGES C)
endif()
if(keel_lto)
    set(keel_lto_flag -flto)
    if(CMAKE_C_COMPILER_ID STREQUAL GNU)
        set(keel_lto_flag -flto=auto)
    endif()
    target_compile_options(keel_objects PRIVATE ${keel_lto_flag})
    target_link_options(keel_objects INTERFACE ${keel_lto_flag})
endif()

add_library(keel SHARED)
add_library(keel::keel ALIAS keel)
target_link_libraries(keel PRIVATE keel_objects)
target_include_directories(keel INTERFACE "$<BUILD_INTERFACE:${keel_include_dirs}>")
set(keel_symbol_map ${PROJECT_SOURCE_DIR}/runtime/package/keel.map)
set_target_properties(keel PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
    LINK_DEPENDS ${keel_symbol_map})
# A thread that has read a spine runs liburcu's destructor when it exits, even after dlclose().
target_link_options(keel PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions
    LINKER:--version-script=${keel_symbol_map})

function(keel_add_present)
    foreach(directory ${ARGN})
        if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${directory}/CMakeLists.txt)
            add_subdirectory(${directory})
        endif()
    endforeach()
endfunction()

if(KEEL_INSTALL OR KEEL_DEVELOPER)
    keel_add_present(runtime/keelctl)
endif()

if(KEEL_INSTALL)
    include(runtime/package/install.cmake)
endif()

if(KEEL_DEVELOPER)
    # The same sources with the seams of alloc/seam.h, and with assertions in every build type.
    # A sanitizer build is only for tests, so it compiles them once and has the seams everywhere.
    if(KEEL_SANITIZE)
        target_compile_definitions(keel_objects PUBLIC KEEL_TESTING)
        target_compile_options(keel_objects PUBLIC -UNDEBUG)
        add_library(keel_testing STATIC $<TARGET_OBJECTS:keel_objects>)
    else()
        add_library(keel_testing STATIC ${keel_sources})
    endif()
    target_link_libraries(keel_testing PUBLIC keel_internal)
    target_compile_definitions(keel_testing PUBLIC KEEL_TESTING)
    target_compile_options(keel_testing PUBLIC -UNDEBUG)

    # Only the C++ header's test, example and benchmark need a C++ compiler.
    find_program(keel_cxx NAMES c++ clang++)
    if(keel_cxx AND NOT CMAKE_CROSSCOMPILING)
        enable_language(CXX)
        set(CMAKE_CXX_STANDARD 17)
        set(CMAKE_CXX_EXTENSIONS OFF)
    endif()

    enable_testing()
    keel_add_present(docs/examples tests stress stress/bench)
endif()
