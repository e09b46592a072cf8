railhead_tests(USES railhead_runtime PkgConfig::libevent ${CMAKE_DL_LIBS})

# Nothing would draw calls.c out of an archive. The sanitizers' own runtimes call it too, before they can run
# instrumented code.
set_source_files_properties(calls.c fault.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
foreach(name memory system)
    target_sources(faults_${name}_test PRIVATE $<TARGET_OBJECTS:faults_support>)
    set_tests_properties(faults/${name} PROPERTIES PROCESSORS 2)
endforeach()
