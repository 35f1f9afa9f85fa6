add_executable(keelctl
    main.c backup.c chunk_check.c dump.c inspect.c losses.c print.c rebuild.c salvage.c
    salvage_batch.c set_aside.c stat.c verify.c)
target_link_libraries(keelctl PRIVATE keel_objects)
