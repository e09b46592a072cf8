# Only the command links these, so railhead.pc does not name them.
pkg_check_modules(command_libraries REQUIRED IMPORTED_TARGET jansson>=2.11 sqlite3>=3.12 libnghttp2>=1.12 libevent_openssl>=2.1)
railhead_module(cli USES runtime LIBRARIES PkgConfig::libevent PkgConfig::command_libraries)
railhead_schemas(railhead_cli serve/etcd/etcd.proto)

# As in oob/, only PMIx's header is needed.
if(RAILHEAD_PMIX AND pmix_FOUND)
    get_source_file_property(pmix_options ../oob/bootstrap/launchers/pmix.c DIRECTORY ../oob COMPILE_OPTIONS)
    set_source_files_properties(run/mpi/pmix_server.c PROPERTIES COMPILE_DEFINITIONS HAVE_PMIX COMPILE_OPTIONS "${pmix_options}")
endif()
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR} OUTPUT_VARIABLE libraries)
set_source_files_properties(mpi/environment.c PROPERTIES COMPILE_DEFINITIONS INSTALLED_PROVIDER_FOLDER="${libraries}/libfabric")

add_executable(railhead_command main.c)
add_executable(railhead::command ALIAS railhead_command)
target_link_libraries(railhead_command PRIVATE railhead_cli)
set_target_properties(railhead_command PROPERTIES OUTPUT_NAME railhead)

# The unit names the command by its full path, so the one that is installed is made only then.
set(unit_template ${CMAKE_CURRENT_SOURCE_DIR}/serve/railhead.service.in)
set(command_path ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/railhead)
configure_file(${unit_template} ${PROJECT_BINARY_DIR}/railhead.service @ONLY)
if(NOT RAILHEAD_INSTALL)
    return()
endif()
install(CODE "
    cmake_path(APPEND CMAKE_INSTALL_PREFIX \"${CMAKE_INSTALL_BINDIR}\" railhead OUTPUT_VARIABLE command_path)
    cmake_path(ABSOLUTE_PATH command_path)
    # Installations to different places may run at once, so each has a folder of its own.
    string(MD5 place \"\$ENV{DESTDIR}\${command_path}\")
    set(stage \"${PROJECT_BINARY_DIR}/unit-\${place}\")
    configure_file(\"${unit_template}\" \"\${stage}/railhead.service\" @ONLY)
    file(INSTALL \"\${stage}/railhead.service\" DESTINATION \"\${CMAKE_INSTALL_PREFIX}/lib/systemd/system\")
    file(REMOVE_RECURSE \"\${stage}\")")
