railhead_module(cli USES runtime LIBRARIES PkgConfig::libevent)

add_executable(railhead_command main.c)
target_link_libraries(railhead_command PRIVATE railhead_cli)
set_target_properties(railhead_command PROPERTIES OUTPUT_NAME railhead)
