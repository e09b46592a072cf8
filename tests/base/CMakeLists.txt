railhead_tests(USES railhead_base)
