# The Python package. The build folder gets a copy that works with PYTHONPATH=BUILD/python/site, and the component
# "python" installs the same into a wheel.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
set(site ${CMAKE_CURRENT_BINARY_DIR}/site)

file(GLOB sources CONFIGURE_DEPENDS core/*.c)
add_library(railhead_python MODULE ${sources})
target_compile_definitions(railhead_python PRIVATE Py_LIMITED_API=0x030B0000 PY_SSIZE_T_CLEAN)
target_link_libraries(railhead_python PRIVATE Python::Module railhead::static)
target_compile_options(railhead_python PRIVATE ${lto_compile_options})
target_link_options(railhead_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(railhead_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${site}/railhead RAILHEAD_SHIPPED ON)
add_dependencies(railhead_python railhead_command)

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py *.pyi py.typed)
foreach(module ${modules})
    cmake_path(GET module PARENT_PATH folder)
    file(MAKE_DIRECTORY ${site}/${folder})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${site}/${module} SYMBOLIC)
    install(FILES ${module} DESTINATION ./${folder} COMPONENT python EXCLUDE_FROM_ALL)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${site}/railhead/bin SYMBOLIC)

# A wheel brings the small libraries that it needs. OpenSSL must be the one that Python itself uses, since a process
# has only one; in a conda environment it lies three folders above the package.
if(SKBUILD)
    set_target_properties(railhead_python PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
    set_target_properties(railhead_command PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../../../..")
    install(TARGETS railhead_python DESTINATION railhead COMPONENT python)
    install(TARGETS railhead_command RUNTIME_DEPENDENCY_SET needed DESTINATION railhead/bin COMPONENT python)
    install(RUNTIME_DEPENDENCY_SET needed DESTINATION railhead/lib COMPONENT python
            PRE_INCLUDE_REGEXES "^lib(event|jansson|nghttp2|protobuf-c|sqlite3|yaml)" PRE_EXCLUDE_REGEXES ".")
endif()
