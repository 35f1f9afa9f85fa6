find_package(Threads REQUIRED)

add_library(bench_harness OBJECT
    harness/digest.c harness/input.c harness/rows.c harness/session.c harness/system.c)
target_link_libraries(bench_harness PUBLIC m)

add_executable(keel-bench keel_bench.c keel_engine.c)
target_link_libraries(keel-bench PRIVATE bench_harness keel::keel Threads::Threads)

set(KEEL_ROCKSDB "" CACHE PATH "The prefix of a release build of RocksDB, for store-ingest")
if(KEEL_ROCKSDB AND EXISTS ${KEEL_ROCKSDB}/lib/librocksdb.so)
    add_executable(rocksdb-bench rocksdb_bench.c)
    target_include_directories(rocksdb-bench SYSTEM PRIVATE ${KEEL_ROCKSDB}/include)
    target_link_libraries(rocksdb-bench PRIVATE bench_harness ${KEEL_ROCKSDB}/lib/librocksdb.so)
    # It may bring a newer C++ library than the linker sees.
    target_link_options(rocksdb-bench PRIVATE LINKER:--allow-shlib-undefined)
else()
    # A distribution's RocksDB may have assertions on, so it is compiled against but never timed.
    find_path(KEEL_ROCKSDB_HEADERS rocksdb/c.h)
    if(KEEL_ROCKSDB_HEADERS)
        add_library(rocksdb_bench_unlinked OBJECT rocksdb_bench.c)
        target_include_directories(rocksdb_bench_unlinked SYSTEM PRIVATE ${KEEL_ROCKSDB_HEADERS})
    endif()
endif()
