# Python cannot load a module that needs a sanitizer's runtime, unless that is preloaded.
if(NOT TARGET railhead_python)
    return()
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python/site PYTHONDONTWRITEBYTECODE=1)
if(RAILHEAD_SANITIZE MATCHES address)
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
                    OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
    list(APPEND environment LD_PRELOAD=${runtime} LSAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc)
endif()

file(GLOB files CONFIGURE_DEPENDS *_test.py)
foreach(file ${files})
    cmake_path(GET file STEM stem)
    string(REGEX REPLACE "_test$" "" name ${stem})
    add_test(NAME python/${name} COMMAND Python::Interpreter -m pytest -q -p no:cacheprovider ${file})
    set_tests_properties(python/${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
endforeach()
