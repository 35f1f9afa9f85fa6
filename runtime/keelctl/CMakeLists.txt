add_executable(keelctl main.c backup.c dump.c inspect.c print.c set_aside.c stat.c verify.c)
target_link_libraries(keelctl PRIVATE keel_objects)
