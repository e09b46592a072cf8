railhead_tests(USES railhead::railhead)
