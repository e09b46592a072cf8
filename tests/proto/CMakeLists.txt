railhead_tests(USES railhead_proto)
