cmake_minimum_required(VERSION 3.22)
project(railhead VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Gets the processes of a cluster job talking, and keeps them talking")

option(RAILHEAD_TESTS "Build the tests, which need cmocka" ${PROJECT_IS_TOP_LEVEL})
option(RAILHEAD_LTO "Optimise the libraries and the command across files, where the compiler can" ON)
option(RAILHEAD_WERROR "Treat warnings as errors" OFF)
set(RAILHEAD_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Module.cmake)

set(library_modules base config proto oob dataplane collective runtime)
foreach(folder ${library_modules} cli provider)
    add_subdirectory(${folder})
endforeach()
include(cmake/Library.cmake)
include(cmake/Install.cmake)

if(PROJECT_IS_TOP_LEVEL OR RAILHEAD_TESTS)
    add_subdirectory(examples)
    add_subdirectory(bench)
endif()
if(PROJECT_IS_TOP_LEVEL)
    add_subdirectory(packaging)
endif()

if(RAILHEAD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
