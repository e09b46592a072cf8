# Writes `copy` as `source` with `old` replaced by `new`.
file(READ ${source} text)
string(FIND "${text}" "${old}" place)
if(place EQUAL -1)
    message(FATAL_ERROR "${source} no longer holds \"${old}\"; plant this fault anew in tests/sim/CMakeLists.txt")
endif()
string(REPLACE "${old}" "${new}" text "${text}")
file(WRITE ${copy} "${text}")
