add_compile_definitions(STORED="${CMAKE_CURRENT_SOURCE_DIR}")
railhead_tests(USES railhead_runtime PkgConfig::libevent)
railhead_cases(HEAVY abi.sh)

# The ABI is read from debugging information. An optimiser can split a function, and GCC then lists one of its parameters
# twice. So the files that define the public functions are compiled once more for this, without optimisation.
if(NOT RAILHEAD_SANITIZE)
    file(GLOB_RECURSE public_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/*.c ${PROJECT_SOURCE_DIR}/base/error.c)
    list(FILTER public_sources EXCLUDE REGEX /runtime/rdma/) # It has none, and its files depend on the build.
    add_library(railhead_unoptimised SHARED ${public_sources})
    target_compile_options(railhead_unoptimised PRIVATE -O0 -g)
    target_link_libraries(railhead_unoptimised PRIVATE railhead_runtime)
    target_link_options(railhead_unoptimised PRIVATE LINKER:--version-script=${exports})
    set_target_properties(railhead_unoptimised PROPERTIES OUTPUT_NAME railhead SOVERSION ${PROJECT_VERSION_MAJOR})
endif()
