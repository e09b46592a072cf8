include(harness/Cases.cmake)
railhead_cases()
