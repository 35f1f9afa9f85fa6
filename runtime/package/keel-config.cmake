# Gives keel::keel, the shared library, and keel::keel_static.
include("${CMAKE_CURRENT_LIST_DIR}/keel-targets.cmake")
