# railhead_module(NAME [USES module...] [LIBRARIES target...])
#
# Makes the current folder the static library railhead_NAME. Its headers are reached as "NAME/file.h" through
# a directory that holds nothing else, so a module can include only those that it USES.
function(railhead_module name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES")
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
    set(view ${PROJECT_BINARY_DIR}/views/${name})
    file(MAKE_DIRECTORY ${view})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${name} SYMBOLIC)
    list(TRANSFORM arg_USES PREPEND railhead_)

    add_library(railhead_${name} STATIC ${sources})
    target_compile_options(railhead_${name} PRIVATE ${lto_compile_options})
    target_include_directories(railhead_${name} PUBLIC ${view} ${PROJECT_SOURCE_DIR}/include)
    target_link_libraries(railhead_${name} PUBLIC ${arg_USES} ${arg_LIBRARIES} Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

# railhead_verbs_sources(MODULE FOLDER [STUB])
#
# The sources in the folder need the headers of libibverbs. Without those, the stub is built in their place.
function(railhead_verbs_sources module folder)
    if(RAILHEAD_VERBS AND verbs_FOUND)
        target_include_directories(railhead_${module} SYSTEM PUBLIC ${verbs_INCLUDE_DIRS})
        set_source_files_properties(${ARGN} PROPERTIES HEADER_FILE_ONLY ON)
    else()
        file(GLOB sources ${folder}/*.c)
        set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
        set_source_files_properties(${ARGN} PROPERTIES HEADER_FILE_ONLY OFF)
    endif()
endfunction()

# railhead_schemas(TARGET file.proto...)
#
# Adds their code to the target. FOLDER/NAME.proto becomes a header that is included as "FOLDER/NAME.pb-c.h".
function(railhead_schemas target)
    find_program(PROTOC_C protoc-c REQUIRED)
    set(generated ${PROJECT_BINARY_DIR}/generated)
    file(MAKE_DIRECTORY ${generated})
    foreach(schema ${ARGN})
        cmake_path(ABSOLUTE_PATH schema)
        cmake_path(RELATIVE_PATH schema BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE stem)
        cmake_path(REMOVE_EXTENSION stem)
        set(outputs ${generated}/${stem}.pb-c.c ${generated}/${stem}.pb-c.h)
        add_custom_command(OUTPUT ${outputs}
                           COMMAND ${PROTOC_C} --proto_path=${PROJECT_SOURCE_DIR} --c_out=${generated} ${schema}
                           DEPENDS ${schema})
        target_sources(${target} PRIVATE ${outputs})
        set_source_files_properties(${outputs} PROPERTIES COMPILE_OPTIONS -w)
        list(APPEND all_outputs ${outputs})
    endforeach()
    target_include_directories(${target} SYSTEM PUBLIC ${generated})
    add_custom_target(${target}_schemas DEPENDS ${all_outputs})
    add_dependencies(${target} ${target}_schemas)
endfunction()
