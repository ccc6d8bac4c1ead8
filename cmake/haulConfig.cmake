# Defines haul::haul, which is shared; haul::static; and haul::runtime, which launches saved programs with no LLVM.
include("${CMAKE_CURRENT_LIST_DIR}/haulTargets.cmake")
