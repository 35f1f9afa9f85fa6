# The guest tests, once for each way that the product can be in a process. Sanitizers replace
# malloc themselves, so those builds have none of this.
if(KEEL_SANITIZE OR NOT TARGET keel_static)
    return()
endif()

pkg_check_modules(host_rcu REQUIRED IMPORTED_TARGET liburcu-bp liburcu-memb)

add_library(guest_checks OBJECT guest.c)
target_link_libraries(guest_checks PUBLIC PkgConfig::cmocka PkgConfig::host_rcu dl pthread)
target_compile_definitions(guest_checks PRIVATE ${keel_definitions})

foreach(library keel keel_static)
    add_executable(guest_${library} workload.c)
    target_link_libraries(guest_${library} PRIVATE guest_checks keel::${library})
    set_target_properties(guest_${library} PROPERTIES ENABLE_EXPORTS ON)
    add_test(NAME package/linked_${library} COMMAND guest_${library})

    add_library(plugin_${library} MODULE workload.c)
    target_link_libraries(plugin_${library} PRIVATE keel::${library})
    add_test(NAME package/loaded_${library} COMMAND guest_loader $<TARGET_FILE:plugin_${library}>)
    add_dependencies(tests guest_${library} plugin_${library})
endforeach()

add_executable(guest_beside_mimalloc workload.c other_mimalloc.c)
target_link_libraries(guest_beside_mimalloc PRIVATE guest_checks keel::keel)
set_target_properties(guest_beside_mimalloc PROPERTIES ENABLE_EXPORTS ON)
add_test(NAME package/beside_mimalloc COMMAND guest_beside_mimalloc)
add_dependencies(tests guest_beside_mimalloc)

# This one links neither Keel nor liburcu, so that dlclose() could unload both.
add_executable(guest_unloader unload.c)
target_link_libraries(guest_unloader PRIVATE PkgConfig::cmocka dl pthread)
foreach(library keel keel_static)
    add_test(NAME package/unloaded_${library}
        COMMAND guest_unloader $<TARGET_FILE:plugin_${library}>)
endforeach()

add_executable(guest_loader)
target_link_libraries(guest_loader PRIVATE guest_checks)
add_dependencies(tests guest_loader guest_unloader)
