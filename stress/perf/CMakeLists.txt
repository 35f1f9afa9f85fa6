find_package(Threads REQUIRED)

add_executable(keel-load loads.c main.c)
target_link_libraries(keel-load PRIVATE keel::keel Threads::Threads)
