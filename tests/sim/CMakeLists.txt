railhead_tests(USES railhead_oob railhead_dataplane)

# The control plane's tests again, on datagrams.
foreach(transport udp ud)
    foreach(name changes chaos fence joining keys membership messages server sockets verdicts)
        add_test(NAME sim/${transport}/${name} COMMAND sim_${name}_test)
        set_tests_properties(sim/${transport}/${name} PROPERTIES TIMEOUT 300 ENVIRONMENT SIM_CONTROL=${transport})
    endforeach()
    add_test(NAME sim/${transport}/chaos_with_loss COMMAND sim_chaos_test)
    set_tests_properties(sim/${transport}/chaos_with_loss PROPERTIES TIMEOUT 300 ENVIRONMENT "SIM_CONTROL=${transport};SIM_LOSS=10")
endforeach()

# plant(NAME FILE OLD NEW)
#
# Shows that the simulator notices a fault: it runs the traffic test on a copy of a file in dataplane/rail/ in
# which OLD is replaced by NEW, and passes only if that test finds a seed that fails.
function(plant name file old new)
    set(source ${PROJECT_SOURCE_DIR}/dataplane/rail/${file})
    set(copy ${CMAKE_CURRENT_BINARY_DIR}/planted_${name}.c)
    set(script ${CMAKE_CURRENT_SOURCE_DIR}/Plant.cmake)
    add_custom_command(OUTPUT ${copy} DEPENDS ${source} ${script} VERBATIM
                       COMMAND ${CMAKE_COMMAND} -Dsource=${source} -Dcopy=${copy} "-Dold=${old}" "-Dnew=${new}"
                               -P ${script})
    set_source_files_properties(${copy} PROPERTIES COMPILE_OPTIONS -w)
    add_executable(sim_planted_${name} ${copy} $<TARGET_OBJECTS:sim_traffic_test>)
    set_target_properties(sim_planted_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    target_link_libraries(sim_planted_${name} PRIVATE sim_support)
    add_test(NAME sim/planted/${name} COMMAND sim_planted_${name} "*_once_and_in_order")
    set_tests_properties(sim/planted/${name} PROPERTIES TIMEOUT 300 ENVIRONMENT SIM_SEEDS=2000
                         PASS_REGULAR_EXPRESSION "this does not hold: .*SIM_SEED=[0-9]+ repeats this")
endfunction()

plant(final_count_ignored recovery.c "!rail_take_ack(rail, frame->total)" "false")
plant(resent_behind_newer_frames recovery.c "list_splice_after(&endpoint->rails.parked," "list_splice_after(endpoint->rails.parked.previous,")
plant(fragments_not_resent recovery.c "if (taken == buffer->frames)" "if (taken == buffer->frames || buffer->bulk)")
plant(report_not_repeated rail_set.c "fin_due = rail->state == RAIL_CLOSED" "fin_due |= false")
