if(RAILHEAD_SANITIZE)
    return()
endif()
set(RAILHEAD_TORCH ${PROJECT_SOURCE_DIR}/build/torch CACHE PATH "A conda environment with PyTorch, pip and scikit-build-core")
set(venv ${CMAKE_CURRENT_BINARY_DIR}/venv)

railhead_cases(HEAVY backend.sh)
get_directory_property(cases TESTS)
set_property(TEST ${cases} APPEND PROPERTY ENVIRONMENT VENV=${venv})
set_tests_properties(${cases} PROPERTIES FIXTURES_REQUIRED wheel PROCESSORS 2)

add_test(NAME torch/the_wheel_works_in_a_fresh_environment
         COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/wheel.sh ${RAILHEAD_TORCH} ${venv})
set_tests_properties(torch/the_wheel_works_in_a_fresh_environment PROPERTIES FIXTURES_SETUP wheel LABELS heavy
                     TIMEOUT 900 SKIP_RETURN_CODE 77 PROCESSORS 2 ENVIRONMENT BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
