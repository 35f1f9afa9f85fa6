# The examples see only what any host sees: the target keel::keel.

# All of the triangles example that has nothing to do with Keel.
add_library(triangles_support STATIC
    support/console.c support/decimal.c support/fields.c support/header.c support/reader.c
    support/stream.c)

foreach(example triangles upsert append)
    add_executable(${example} ${example}.c)
    target_link_libraries(${example} PRIVATE keel::keel)
endforeach()
target_link_libraries(triangles PRIVATE triangles_support pthread)

if(CMAKE_CXX_COMPILER_LOADED)
    add_executable(window_join window_join.cc)
    target_link_libraries(window_join PRIVATE keel::keel pthread)
endif()
