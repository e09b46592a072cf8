if(NOT TARGET railhead_provider)
    return()
endif()
railhead_tests(USES PkgConfig::libfabric Threads::Threads)
add_dependencies(provider_support railhead_provider)
target_compile_definitions(provider_support PRIVATE PROVIDER_FOLDER="$<TARGET_FILE_DIR:railhead_provider>")

# Other people's programs cannot load a library that needs a sanitizer's runtime.
if(NOT RAILHEAD_SANITIZE)
    add_executable(provider_pair ranks/pair.c)
    target_link_libraries(provider_pair PRIVATE provider_support)
    railhead_cases(HEAVY programs.sh launched.sh)
endif()

# launched.sh compiles this with each MPI. The target is for clang-tidy, which needs its options.
pkg_check_modules(mpich QUIET IMPORTED_TARGET mpich)
if(mpich_FOUND)
    add_library(provider_mpi_checks OBJECT EXCLUDE_FROM_ALL ranks/mpi_checks.c)
    target_link_libraries(provider_mpi_checks PRIVATE PkgConfig::mpich)
endif()
