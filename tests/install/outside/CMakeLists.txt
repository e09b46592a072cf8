cmake_minimum_required(VERSION 3.16)
project(outside LANGUAGES C)

find_package(railhead 0.1 REQUIRED)
add_executable(shared program.c)
target_link_libraries(shared PRIVATE railhead::railhead)

find_package(railhead REQUIRED COMPONENTS static)
add_executable(static program.c)
target_link_libraries(static PRIVATE railhead::static)
