railhead_tests(USES railhead::railhead Threads::Threads)

set(python_cases the_example_outlives_a_server_an_etcd_member_and_a_host the_example_notices_one_wrong_byte)
if(NOT TARGET railhead_python)
    set(left_out ${python_cases})
endif()
railhead_cases(HEAVY etcd.sh example.sh EXCEPT ${left_out})

# Python cannot load a module that needs a sanitizer's runtime, unless that is preloaded.
if(TARGET railhead_python)
    find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
    set(environment PYTHON=${Python_EXECUTABLE})
    if(RAILHEAD_SANITIZE MATCHES address)
        execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
                        OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
        list(APPEND environment PYTHON_PRELOAD=${runtime})
    endif()
    list(TRANSFORM python_cases PREPEND service/)
    set_property(TEST ${python_cases} APPEND PROPERTY ENVIRONMENT ${environment})
endif()
