# The public library, made of all library_modules: railhead::railhead is shared, and railhead::static is not.
# Both show a program only the rh_* symbols.
list(TRANSFORM library_modules PREPEND railhead_ OUTPUT_VARIABLE module_targets)
list(TRANSFORM module_targets REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE module_objects)
set(public_headers $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# Clang has no objects that hold both bitcode and machine code. So the files that a small message crosses are compiled
# a second time, for the shared library. Its `flatten` inlines only one level, and the threshold does the rest.
set(shared_objects ${module_objects})
if(RAILHEAD_CLANG_LTO_WORKS)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS base/*.c dataplane/*.c runtime/*.c proto/frame.c)
    add_library(railhead_bitcode OBJECT ${sources})
    target_compile_options(railhead_bitcode PRIVATE -flto)
    target_link_libraries(railhead_bitcode PRIVATE railhead_runtime)
    list(FILTER shared_objects EXCLUDE REGEX "railhead_(base|dataplane|runtime)")
    list(TRANSFORM shared_objects REPLACE ".*railhead_proto.*" "$<FILTER:\\0,EXCLUDE,/frame[.]c[.]o>")
    list(APPEND shared_objects $<TARGET_OBJECTS:railhead_bitcode>)
endif()

set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
add_library(railhead SHARED ${shared_objects})
if(RAILHEAD_CLANG_LTO_WORKS)
    target_link_options(railhead PRIVATE -flto LINKER:-plugin-opt=-inline-threshold=4000)
endif()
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
