find_package(Threads REQUIRED)

add_library(bench_harness OBJECT
    harness/command.c harness/digest.c harness/input.c harness/live.c harness/live_input.c
    harness/rows.c harness/session.c harness/system.c harness/window.c)
target_link_libraries(bench_harness PUBLIC m)

add_executable(keel-bench keel_bench.c keel_engine.c keel_live.c)
target_link_libraries(keel-bench PRIVATE bench_harness keel::keel Threads::Threads)

add_library(bench_store OBJECT harness/records.c harness/store.c harness/store_files.c)
add_executable(keel-store-bench keel_store_bench.c keel_engine.c keel_live.c)
target_link_libraries(keel-store-bench PRIVATE
    bench_store bench_harness keel::keel Threads::Threads)

# The example itself, with the harness in place of its console.
set(examples ${PROJECT_SOURCE_DIR}/docs/examples)
add_library(bench_triangles OBJECT
    triangles_console.c ${examples}/support/decimal.c ${examples}/support/stream.c)
add_executable(triangles-keel ${examples}/triangles.c)
target_link_libraries(triangles-keel PRIVATE
    bench_triangles bench_harness keel::keel Threads::Threads)

if(CMAKE_CXX_COMPILER_LOADED)
    add_executable(cpp-bench cpp_bench.cc)
    target_link_libraries(cpp-bench PRIVATE bench_harness keel::keel)
endif()

option(KEEL_ABSEIL "Build the peers of the rows on a live spine, which need C++ and Abseil" OFF)
if(KEEL_ABSEIL)
    enable_language(CXX)
    find_package(absl CONFIG REQUIRED)
    add_executable(absl-bench absl_bench.cc)
    add_executable(triangles-absl triangles_absl.cc)
    target_link_libraries(triangles-absl PRIVATE bench_triangles)
    foreach(peer absl-bench triangles-absl)
        target_compile_features(${peer} PRIVATE cxx_std_17)
        target_compile_options(${peer} PRIVATE -march=native)
        target_link_libraries(${peer} PRIVATE bench_harness absl::btree absl::flat_hash_map)
    endforeach()
endif()

set(KEEL_ROCKSDB "" CACHE PATH "The prefix of a release build of RocksDB, for the rows on a store")
if(KEEL_ROCKSDB AND EXISTS ${KEEL_ROCKSDB}/lib/librocksdb.so)
    add_executable(rocksdb-bench rocksdb_bench.c)
    add_executable(rocksdb-store-bench rocksdb_store_bench.c)
    target_link_libraries(rocksdb-store-bench PRIVATE bench_store)
    foreach(peer rocksdb-bench rocksdb-store-bench)
        target_include_directories(${peer} SYSTEM PRIVATE ${KEEL_ROCKSDB}/include)
        target_link_libraries(${peer} PRIVATE bench_harness ${KEEL_ROCKSDB}/lib/librocksdb.so)
        # It may bring a newer C++ library than the linker sees.
        target_link_options(${peer} PRIVATE LINKER:--allow-shlib-undefined)
    endforeach()
else()
    # A distribution's RocksDB may have assertions on, so it is compiled against but never timed.
    find_path(KEEL_ROCKSDB_HEADERS rocksdb/c.h)
    if(KEEL_ROCKSDB_HEADERS)
        add_library(rocksdb_bench_unlinked OBJECT rocksdb_bench.c rocksdb_store_bench.c)
        target_include_directories(rocksdb_bench_unlinked SYSTEM PRIVATE ${KEEL_ROCKSDB_HEADERS})
    endif()
endif()
