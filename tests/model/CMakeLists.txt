railhead_tests(USES runtime_support)
