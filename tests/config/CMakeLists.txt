railhead_tests(USES railhead_config)
