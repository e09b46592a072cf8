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
