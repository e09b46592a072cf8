cmake_minimum_required(VERSION 3.22)
project(fetching LANGUAGES C)

include(CTest) # which turns BUILD_TESTING on
include(FetchContent)
FetchContent_Declare(railhead GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
FetchContent_MakeAvailable(railhead)

add_executable(hello hello.c)
target_link_libraries(hello PRIVATE railhead::railhead)
install(TARGETS hello)
add_executable(hello_static hello.c)
target_link_libraries(hello_static PRIVATE railhead::static)

add_custom_target(job COMMAND railhead::command run -n 2 $<TARGET_FILE:hello>
                      COMMAND railhead::command run -n 3 $<TARGET_FILE:hello_static>)
