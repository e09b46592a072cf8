add_executable(hello hello.c)
target_link_libraries(hello PRIVATE railhead::railhead)

add_executable(own_protocol own_protocol.c)
target_link_libraries(own_protocol PRIVATE railhead::railhead)

add_executable(own_rails own_rails.c)
target_link_libraries(own_rails PRIVATE railhead::railhead)
