cmake_minimum_required(VERSION 3.20)
project(railhead VERSION 0.1.0 LANGUAGES C)

include(cmake/Toolchain.cmake)
include(cmake/Module.cmake)

enable_testing()
foreach(folder base config proto oob dataplane runtime cli examples bench tests)
    if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
        add_subdirectory(${folder})
    endif()
endforeach()
