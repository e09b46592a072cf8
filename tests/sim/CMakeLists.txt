railhead_tests(USES railhead_oob)
