# The fake driver has a name like those in Python wheels, which haul takes for a HIP runtime once the process has loaded it.
foreach(fake amdhip64-fake old-fake timing-fake)
  add_library(${fake} MODULE driver/fake/behaviour.c driver/fake/defaults.c)
  target_include_directories(${fake} PRIVATE "${PROJECT_SOURCE_DIR}/jit")
  target_compile_options(${fake} PRIVATE -Wno-unused-parameter)
  set_target_properties(${fake} PROPERTIES C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  add_dependencies(driver_helpers ${fake})
endforeach()
target_sources(timing-fake PRIVATE driver/fake/timing.c)
target_compile_definitions(old-fake PRIVATE FAKE_OLD)
target_compile_definitions(driver_helpers PUBLIC FAKE_DRIVER="$<TARGET_FILE:amdhip64-fake>" OLD_FAKE_DRIVER="$<TARGET_FILE:old-fake>")
target_link_options(driver_launches PRIVATE "LINKER:--wrap=hl_malloc,--wrap=hl_realloc,--wrap=hl_launch_check")

# Each of these tests is a file that compiles only if haul's declarations agree with the vendor's header.
function(add_header_test name file folder)
  add_test(NAME driver_${name}_header
           COMMAND "${CMAKE_C_COMPILER}" -std=gnu17 -fsyntax-only -x c ${ARGN} "-I${PROJECT_SOURCE_DIR}/jit"
                   "-I${PROJECT_SOURCE_DIR}/bench" "-I${folder}" "${CMAKE_CURRENT_SOURCE_DIR}/driver/headers/agree_${file}.h")
endfunction()

# These fail without the headers, which ./dev puts there.
set(HAUL_ROCM_HEADERS "${PROJECT_SOURCE_DIR}/build/rocm" CACHE PATH "Holds HIP's headers of ROCm 6 and 7, as 6/hip and 7/hip")
mark_as_advanced(HAUL_ROCM_HEADERS)
foreach(version 6 7)
  add_header_test(hip${version} hip "${HAUL_ROCM_HEADERS}/${version}" -D__HIP_PLATFORM_AMD__ -DEXPECTED_MAJOR=${version})
endforeach()
add_header_test(hipblas hipblas "${HAUL_ROCM_HEADERS}/7" -D__HIP_PLATFORM_AMD__)

foreach(header cuda cublasLt cudnn)
  string(TOLOWER ${header} name)
  find_path(HAUL_${name}_HEADERS ${header}.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES include)
  if(HAUL_${name}_HEADERS)
    add_header_test(${name} ${name} "${HAUL_${name}_HEADERS}")
  else()
    add_test(NAME driver_${name}_header COMMAND "${CMAKE_COMMAND}" -E echo "SKIPPED: needs ${header}.h")
    set_tests_properties(driver_${name}_header PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
  endif()
endforeach()
