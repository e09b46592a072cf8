add_compile_definitions(STORED="${CMAKE_CURRENT_SOURCE_DIR}")
railhead_tests(USES railhead_runtime PkgConfig::libevent)
railhead_cases(HEAVY abi.sh)
