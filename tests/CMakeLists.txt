pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# railhead_tests([USES target...])
#
# Makes a cmocka program of each NAME_test.c in the current folder, and a test called FOLDER/NAME. The folder's
# other C files are shared between them, as the library FOLDER_support.
function(railhead_tests)
    cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "USES")
    cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
    file(GLOB programs CONFIGURE_DEPENDS *_test.c)
    file(GLOB support CONFIGURE_DEPENDS *.c)
    list(FILTER support EXCLUDE REGEX "_test\\.c$")
    set(libraries ${arg_USES} PkgConfig::cmocka)
    if(support)
        add_library(${folder}_support STATIC ${support})
        target_include_directories(${folder}_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
        target_link_libraries(${folder}_support PUBLIC ${libraries})
        set(libraries ${folder}_support)
    endif()
    foreach(source ${programs})
        cmake_path(GET source STEM stem)
        string(REGEX REPLACE "_test$" "" name ${stem})
        add_executable(${folder}_${stem} ${source})
        target_link_libraries(${folder}_${stem} PRIVATE ${libraries})
        add_test(NAME ${folder}/${name} COMMAND ${folder}_${stem})
        set_tests_properties(${folder}/${name} PROPERTIES TIMEOUT 300)
    endforeach()
endfunction()

# railhead_script_test(NAME [ARGUMENT...])
#
# Makes NAME_test.sh in the current folder the test FOLDER/NAME. It finds `railhead` on its PATH.
function(railhead_script_test name)
    cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
    add_test(NAME ${folder}/${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.sh ${ARGN})
    set_tests_properties(${folder}/${name} PROPERTIES TIMEOUT 300
                         ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(file ${folders})
    cmake_path(GET file PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()
