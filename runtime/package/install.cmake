# The static library, the rules for `cmake --install`, and the .deb.

# Internal functions have short names that a host may use too. So the archive has one object, in
# which they are local. It is machine code, whatever compiler links it later.
set(keel_whole ${PROJECT_BINARY_DIR}/keel.o)
set(keel_relink ${CMAKE_C_COMPILER} -r -nostdlib -fPIC ${keel_lto_flag})
if(keel_lto AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    list(APPEND keel_relink -flinker-output=nolto-rel)
endif()
add_custom_command(OUTPUT ${keel_whole}
    COMMAND ${keel_relink} $<TARGET_OBJECTS:keel_objects> -o ${keel_whole}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${keel_whole}
    DEPENDS keel_objects $<TARGET_OBJECTS:keel_objects>
    COMMAND_EXPAND_LISTS VERBATIM)

add_library(keel_static STATIC ${keel_whole})
add_library(keel::keel_static ALIAS keel_static)
set_target_properties(keel_static PROPERTIES OUTPUT_NAME keel LINKER_LANGUAGE C)
target_include_directories(keel_static INTERFACE "$<BUILD_INTERFACE:${keel_include_dirs}>")
list(TRANSFORM keel_system_libraries PREPEND -l OUTPUT_VARIABLE keel_private_libraries)
list(PREPEND keel_private_libraries ${keel_dependencies_LDFLAGS})
# A plugin that holds Keel must stay loaded, as libkeel.so must.
list(APPEND keel_private_libraries -Wl,-z,nodelete)
target_link_libraries(keel_static INTERFACE ${keel_private_libraries})

install(TARGETS keel keel_static EXPORT keel INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
list(TRANSFORM keel_include_dirs APPEND /keel OUTPUT_VARIABLE keel_header_dirs)
install(DIRECTORY ${keel_header_dirs} TYPE INCLUDE)
if(TARGET keelctl)
    install(TARGETS keelctl)
endif()

include(CMakePackageConfigHelpers)
set(keel_cmake_dir ${CMAKE_INSTALL_LIBDIR}/cmake/keel)
write_basic_package_version_file(keel-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT keel NAMESPACE keel:: FILE keel-targets.cmake DESTINATION ${keel_cmake_dir})
install(FILES ${CMAKE_CURRENT_LIST_DIR}/keel-config.cmake
    ${PROJECT_BINARY_DIR}/keel-config-version.cmake DESTINATION ${keel_cmake_dir})

# keel.pc finds the rest from its own place, so `cmake --install --prefix` and CPack can move it.
file(RELATIVE_PATH keel_pc_includedir
    ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN keel_private_libraries " " keel_pc_private)
configure_file(${CMAKE_CURRENT_LIST_DIR}/keel.pc.in keel.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/keel.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR DEB)
    set(CPACK_PACKAGE_CONTACT "The Keel project")
    set(CPACK_PACKAGE_DESCRIPTION "The shared and static libraries, their headers, and keelctl.")
    set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
    set(CPACK_STRIP_FILES ON)
    set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
    set(CPACK_DEBIAN_PACKAGE_SECTION libs)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
    set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
    # dpkg-shlibdeps cannot see a dlopen(). This name brings mimalloc in on every release.
    set(CPACK_DEBIAN_PACKAGE_DEPENDS libmimalloc-dev)
    # For linking libkeel.a.
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
        "liburcu-dev, libck-dev, libsqlite3-dev, libxxhash-dev, liblz4-dev, libzstd-dev")
    include(CPack)
endif()
