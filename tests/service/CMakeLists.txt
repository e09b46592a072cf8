railhead_tests(USES railhead::railhead Threads::Threads)
