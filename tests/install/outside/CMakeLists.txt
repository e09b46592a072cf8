cmake_minimum_required(VERSION 3.16)
project(outside LANGUAGES C)

# A program that was written for the first release finds every later one.
find_package(railhead 0.1 REQUIRED)
add_executable(shared program.c)
target_link_libraries(shared PRIVATE railhead::railhead)

find_package(railhead REQUIRED COMPONENTS static)
add_executable(static program.c)
target_link_libraries(static PRIVATE railhead::static)

add_custom_target(job COMMAND railhead::command run -n 2 $<TARGET_FILE:shared>)
