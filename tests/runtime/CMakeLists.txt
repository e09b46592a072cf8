railhead_tests(USES railhead::railhead Threads::Threads)
target_link_libraries(runtime_descriptor_test PRIVATE PkgConfig::libevent)
target_link_libraries(runtime_collective_test PRIVATE collective_reference)
railhead_cases()

# It loads the library by itself, so as to choose what comes first.
add_executable(runtime_exiter programs/exiter.c)
target_include_directories(runtime_exiter PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(runtime_exiter PRIVATE PkgConfig::libcrypto ${CMAKE_DL_LIBS})
add_dependencies(runtime_exit_test runtime_exiter)
target_compile_definitions(runtime_exit_test PRIVATE EXITER="$<TARGET_FILE:runtime_exiter>"
                           LIBRARY="$<TARGET_FILE:railhead>")
