railhead_module(proto USES base LIBRARIES PkgConfig::protobuf_c)

# Each NAME.proto becomes a header that is included as "proto/NAME.pb-c.h".
find_program(PROTOC_C protoc-c REQUIRED)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
file(GLOB schemas CONFIGURE_DEPENDS *.proto)
foreach(schema ${schemas})
    cmake_path(GET schema STEM stem)
    set(outputs ${generated}/proto/${stem}.pb-c.c ${generated}/proto/${stem}.pb-c.h)
    add_custom_command(OUTPUT ${outputs}
                       COMMAND ${PROTOC_C} --proto_path=${PROJECT_SOURCE_DIR} --c_out=${generated} ${schema}
                       DEPENDS ${schema})
    target_sources(railhead_proto PRIVATE ${outputs})
    set_source_files_properties(${outputs} PROPERTIES COMPILE_OPTIONS -w)
endforeach()
target_include_directories(railhead_proto SYSTEM PUBLIC ${generated})
