# Copies ptec.h, and whatever it leads to, from `source` to `staged`. Their includes gain the prefix ptec/, so that a
# user's own base/error.h is never taken for ours.
function(stage from name)
  file(READ "${from}" text)
  string(REGEX MATCHALL "#include \"[^\"]+" includes "${text}")
  string(REGEX REPLACE "#include \"([^\"]+)\"" "#include <ptec/\\1>" text "${text}")
  file(WRITE "${staged}/${name}" "${text}")
  list(TRANSFORM includes REPLACE "#include \"" "")
  foreach(header IN LISTS includes)
    if(NOT EXISTS "${staged}/${header}")
      stage("${source}/src/${header}" ${header})
    endif()
  endforeach()
endfunction()

file(REMOVE_RECURSE "${staged}")
stage("${source}/cmake/ptec.h" ptec.h)
