include_guard(GLOBAL)

# railhead_cases()
#
# Makes a test called FOLDER/NAME of each function case_NAME in the current folder's scripts.
function(railhead_cases)
    cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
    file(GLOB scripts CONFIGURE_DEPENDS *.sh)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
    foreach(script ${scripts})
        file(STRINGS ${script} lines REGEX "^case_[a-z0-9_]+\\(\\)")
        foreach(line ${lines})
            string(REGEX REPLACE "^case_([a-z0-9_]+).*" "\\1" name "${line}")
            add_test(NAME ${folder}/${name} COMMAND bash ${script} ${name})
            set_tests_properties(${folder}/${name} PROPERTIES
                TIMEOUT 300 SKIP_RETURN_CODE 77 ENVIRONMENT BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
        endforeach()
    endforeach()
endfunction()
