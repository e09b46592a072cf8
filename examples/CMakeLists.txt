foreach(name hello resets echo_service heat farm train tensor_server tensor_client own_protocol own_rails)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} PRIVATE railhead::railhead Threads::Threads m)
endforeach()
