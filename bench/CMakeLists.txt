# These measure the shared library as it is shipped, by the method of `railhead bench`.
add_library(bench_method STATIC ${PROJECT_SOURCE_DIR}/cli/bench/method.c ${PROJECT_SOURCE_DIR}/cli/bench/pair.c
                                ${PROJECT_SOURCE_DIR}/cli/ui/progress.c)
target_include_directories(bench_method PUBLIC ${PROJECT_BINARY_DIR}/views/cli)
target_link_libraries(bench_method PUBLIC railhead::railhead railhead_base)

foreach(name api instructions openssl recovery windows)
    add_executable(bench_${name} ${name}.c)
    target_link_libraries(bench_${name} PRIVATE bench_method)
endforeach()

# compare.sh builds the other contenders itself, from what is installed.
add_executable(bench_compare compare/railhead.c compare/contender.c ${PROJECT_SOURCE_DIR}/cli/bench/method.c)
target_link_libraries(bench_compare PRIVATE railhead::railhead Threads::Threads)

# Its clients are bare control planes, which the shared library does not export.
add_executable(bench_service service.c)
target_link_libraries(bench_service PRIVATE railhead_oob)

# A field test uses this too.
add_library(bench_allocations OBJECT allocations.c)
target_include_directories(bench_allocations INTERFACE .)
target_link_options(bench_allocations INTERFACE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc)

# It counts the library's own allocations and verbs, so it links the library statically.
if(RAILHEAD_VERBS AND verbs_FOUND)
    add_executable(bench_rdma rdma.c ${PROJECT_SOURCE_DIR}/cli/bench/method.c)
    target_include_directories(bench_rdma PRIVATE ${PROJECT_BINARY_DIR}/views/cli)
    target_link_libraries(bench_rdma PRIVATE railhead_runtime bench_allocations)
    target_link_options(bench_rdma PRIVATE LINKER:--wrap=dlsym)
endif()
