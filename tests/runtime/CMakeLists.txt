railhead_tests(USES railhead::railhead Threads::Threads)
target_link_libraries(runtime_descriptor_test PRIVATE PkgConfig::libevent)
railhead_cases()
