# Finds libLLVM 22 through its llvm-config, and defines the target LLVM22::LLVM and LLVM22_TOOLS_DIR.
# LLVM's own CMake package is not used, because it insists on every development library that LLVM was built with.
# Run as a script (cmake -P), it prints LLVM22_TOOLS_DIR, or fails.

function(_llvm22_validate result candidate)
  execute_process(COMMAND "${candidate}" --version OUTPUT_VARIABLE version ERROR_QUIET)
  if(NOT version MATCHES "^22\\.")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# LLVM_DIR may be the prefix, or its lib/cmake/llvm.
set(_llvm22_hints "")
foreach(prefix "${LLVM_DIR}" "$ENV{LLVM_DIR}" "$ENV{CONDA_PREFIX}")
  if(prefix)
    list(APPEND _llvm22_hints "${prefix}/bin" "${prefix}/../../../bin")
  endif()
endforeach()
find_program(LLVM22_CONFIG NAMES llvm-config-22 llvm-config NAMES_PER_DIR HINTS ${_llvm22_hints} PATHS /usr/lib/llvm-22/bin
             VALIDATOR _llvm22_validate)

if(LLVM22_CONFIG)
  foreach(part includedir libdir bindir)
    execute_process(COMMAND "${LLVM22_CONFIG}" --${part} OUTPUT_VARIABLE _llvm22_${part} OUTPUT_STRIP_TRAILING_WHITESPACE)
  endforeach()
  set(LLVM22_TOOLS_DIR "${_llvm22_bindir}")
  find_path(LLVM22_INCLUDE_DIR llvm-c/Core.h PATHS "${_llvm22_includedir}" NO_DEFAULT_PATH)
endif()

if(CMAKE_SCRIPT_MODE_FILE)
  if(NOT LLVM22_INCLUDE_DIR)
    message(FATAL_ERROR "LLVM 22 was not found")
  endif()
  execute_process(COMMAND "${CMAKE_COMMAND}" -E echo "${LLVM22_TOOLS_DIR}")
  return()
endif()

find_library(LLVM22_LIBRARY NAMES LLVM-22 LLVM PATHS "${_llvm22_libdir}" NO_DEFAULT_PATH)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LLVM22 REQUIRED_VARS LLVM22_LIBRARY LLVM22_INCLUDE_DIR REASON_FAILURE_MESSAGE
  "Install llvm-22-dev (Debian), or run `conda install -c conda-forge llvmdev=22`, or set LLVM_DIR to an LLVM 22 prefix.")

if(LLVM22_FOUND AND NOT TARGET LLVM22::LLVM)
  add_library(LLVM22::LLVM SHARED IMPORTED)
  set_target_properties(LLVM22::LLVM PROPERTIES IMPORTED_LOCATION "${LLVM22_LIBRARY}"
                                                INTERFACE_INCLUDE_DIRECTORIES "${LLVM22_INCLUDE_DIR}")
endif()
