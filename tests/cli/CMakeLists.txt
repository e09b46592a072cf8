include(../field/harness/Cases.cmake)
railhead_tests(USES railhead_cli)
railhead_cases()
