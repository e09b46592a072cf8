railhead_tests(USES railhead_config)
railhead_script_test(command)
