# Finds what the library needs. Sets keel_modules, keel_system_libraries and keel_definitions.

set(keel_modules liburcu-bp ck sqlite3 libxxhash liblz4 libzstd)
set(keel_system_libraries ${CMAKE_DL_LIBS} pthread m)

find_package(PkgConfig REQUIRED)
pkg_check_modules(keel_dependencies REQUIRED IMPORTED_TARGET ${keel_modules})

if(KEEL_SANITIZE)
    # mimalloc blinds AddressSanitizer and trips ThreadSanitizer.
    set(keel_definitions KEEL_SYSTEM_ALLOCATOR)
else()
    # Linking mimalloc could replace the host's malloc, so alloc/ loads it privately, by soname.
    find_package(mimalloc CONFIG REQUIRED)
    get_target_property(keel_mimalloc_builds mimalloc IMPORTED_CONFIGURATIONS)
    list(GET keel_mimalloc_builds 0 keel_mimalloc_build)
    get_target_property(keel_mimalloc_soname mimalloc IMPORTED_SONAME_${keel_mimalloc_build})
    get_target_property(keel_mimalloc_file mimalloc IMPORTED_LOCATION_${keel_mimalloc_build})
    cmake_path(GET keel_mimalloc_file PARENT_PATH keel_mimalloc_directory)
    # Like a run path, this is left empty for a directory that the toolchain searches anyway.
    if(keel_mimalloc_directory IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
        set(keel_mimalloc_directory "")
    else()
        string(APPEND keel_mimalloc_directory /)
    endif()
    set(keel_definitions KEEL_MIMALLOC_SONAME="${keel_mimalloc_soname}"
        KEEL_MIMALLOC_DIRECTORY="${keel_mimalloc_directory}")
endif()

include(CheckIncludeFile)
check_include_file(sys/sdt.h KEEL_HAVE_SDT)
if(KEEL_HAVE_SDT)
    list(APPEND keel_definitions KEEL_HAVE_SDT)
else()
    message(STATUS "Without <sys/sdt.h> (systemtap-sdt-dev), Keel will have no USDT probes")
    unset(KEEL_HAVE_SDT CACHE) # Looks again next time, when it may have been installed.
endif()
