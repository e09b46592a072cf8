add_executable(hello hello.c)
target_link_libraries(hello PRIVATE railhead::railhead)
