# The public library, made of all library_modules: railhead::railhead is shared, and railhead::static is not.
# Both show a program only the rh_* symbols.
list(TRANSFORM library_modules PREPEND railhead_ OUTPUT_VARIABLE module_targets)
list(TRANSFORM module_targets REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE module_objects)
set(public_headers $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
add_library(railhead SHARED ${module_objects})
add_library(railhead::railhead ALIAS railhead)
target_include_directories(railhead INTERFACE ${public_headers})
target_link_libraries(railhead PRIVATE ${required_targets} Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(railhead PRIVATE LINKER:--version-script=${exports})
if(NOT RAILHEAD_SANITIZE) # whose runtime may be left for the program to bring
    target_link_options(railhead PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(railhead PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LINK_DEPENDS ${exports} LIBRARY_OUTPUT_DIRECTORY lib RAILHEAD_SHIPPED ON)

# Hidden visibility means nothing inside an archive. So the modules are first linked into one object, in which
# every name but rh_* can be made local.
set(whole ${PROJECT_BINARY_DIR}/railhead.o)
separate_arguments(user_flags NATIVE_COMMAND "${CMAKE_C_FLAGS}")
add_custom_command(OUTPUT ${whole}
                   COMMAND ${CMAKE_C_COMPILER} ${user_flags} -r -nostdlib -o ${whole} ${module_objects}
                           ${lto_link_options} $<$<BOOL:${lto_link_options}>:-flinker-output=nolto-rel>
                   COMMAND ${CMAKE_OBJCOPY} --localize-hidden --wildcard --keep-global-symbol=rh_* ${whole}
                   DEPENDS ${module_targets}
                   COMMENT "Linking the modules into one object"
                   COMMAND_EXPAND_LISTS VERBATIM)
add_library(railhead_static STATIC ${whole})
add_library(railhead::static ALIAS railhead_static)
target_include_directories(railhead_static INTERFACE ${public_headers})
target_link_libraries(railhead_static INTERFACE "$<BUILD_INTERFACE:${required_targets}>" Threads::Threads ${CMAKE_DL_LIBS}
                      $<INSTALL_INTERFACE:PkgConfig::railhead_dependencies>)
set_target_properties(railhead_static PROPERTIES OUTPUT_NAME railhead EXPORT_NAME static LINKER_LANGUAGE C
                      ARCHIVE_OUTPUT_DIRECTORY lib)

set_target_properties(railhead_command PROPERTIES RAILHEAD_SHIPPED ON)
