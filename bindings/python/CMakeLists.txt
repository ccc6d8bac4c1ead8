# The package is its sources, declarations that are generated from the headers, the library, the command and the tuner's worker.
# A wheel installs them. For the tests they are linked into python/haul/ of the build folder.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
set(package "${PROJECT_BINARY_DIR}/python/haul")
file(GLOB headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/include/haul/*.h")
file(GLOB_RECURSE sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/haul" CONFIGURE_DEPENDS haul/*.py haul/__init__.pyi haul/py.typed)
file(MAKE_DIRECTORY "${package}/_tracing")
foreach(name ${sources})
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/haul/${name}" "${package}/${name}" SYMBOLIC)
endforeach()

add_library(haul-python-call MODULE native/caller.c native/module.c native/xla.c)
target_compile_definitions(haul-python-call PRIVATE Py_LIMITED_API=0x030a0000)
target_include_directories(haul-python-call PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(haul-python-call PRIVATE Python::Module)
set_target_properties(haul-python-call PROPERTIES PREFIX "" OUTPUT_NAME _call SUFFIX .abi3.so C_VISIBILITY_PRESET hidden
                                                  LIBRARY_OUTPUT_DIRECTORY "${package}")

add_custom_command(OUTPUT "${package}/_declarations.py" DEPENDS generate.py dlpack.cdef ${headers}
                   COMMAND Python::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/generate.py" "${PROJECT_SOURCE_DIR}/include/haul"
                           "${package}/_declarations.py"
                   COMMAND "${CMAKE_COMMAND}" -E touch "${package}/_declarations.py")
add_custom_target(haul-python ALL DEPENDS "${package}/_declarations.py" haul haul-command haul-python-call
                  COMMAND "${CMAKE_COMMAND}" -E create_symlink "$<TARGET_FILE:haul>" "${package}/libhaul.so"
                  COMMAND "${CMAKE_COMMAND}" -E create_symlink "$<TARGET_FILE:haul-command>" "${package}/haul")

if(SKBUILD)
  # A wheel cannot hold links, so the library has one name there.
  set_property(TARGET haul PROPERTY VERSION)
  set_property(TARGET haul PROPERTY SOVERSION)
  set_target_properties(haul-command PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS haul haul-command haul-worker DESTINATION haul COMPONENT python)
  install(TARGETS haul-python-call DESTINATION haul COMPONENT python)
  install(FILES "${package}/_declarations.py" DESTINATION haul COMPONENT python)
elseif(HAUL_BUILD_TESTS)
  function(add_python_test name)
    add_test(NAME ${name} COMMAND Python::Interpreter ${ARGN} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
    set_tests_properties(${name} PROPERTIES TIMEOUT 1800 ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=1")
  endfunction()
  set(pytest -m pytest --quiet -rs -p no:cacheprovider)
  add_python_test(python_package ${pytest} bindings/python/tests --ignore=bindings/python/tests/frameworks
                  --ignore=bindings/python/tests/random_tiles --ignore=bindings/python/tests/random_functions)
  add_python_test(python_random_functions ${pytest} bindings/python/tests/random_functions)
  add_python_test(python_random_tiles ${pytest} bindings/python/tests/random_tiles)
  set_tests_properties(python_package python_random_tiles PROPERTIES LABELS device)
  foreach(part torch torch_ops jax jax_ops on_a_gpu)
    add_python_test(python_${part} ${pytest} bindings/python/tests/frameworks/test_${part}.py)
  endforeach()
  add_python_test(python_ray ${pytest} bindings/python/tests/frameworks/test_ray.py)
  set_property(TEST python_ray APPEND PROPERTY ENVIRONMENT "HAUL_CUDA_LIBRARY=$<TARGET_FILE:timing-fake>")
  set_tests_properties(python_on_a_gpu PROPERTIES LABELS "device;needs-hardware" SKIP_REGULAR_EXPRESSION "PyTorch has no GPU")
  add_python_test(python_quickstart examples/quickstart.py)
  foreach(example attention convolution cross_entropy gated_scan latent_decode layer_norm_backward packed_sequences
                  quantize routing sliding_window split_k)
    add_python_test(python_${example} examples/${example}.py)
    set_tests_properties(python_${example} PROPERTIES LABELS device)
    foreach(chip sm_80 sm_90 sm_100 gfx942 gfx1201)
      add_python_test(python_${example}_${chip} examples/${example}.py cpu:${chip})
    endforeach()
  endforeach()
  add_python_test(python_optuna examples/optuna_tuning.py)
  add_python_test(command_gemms ${pytest} tests/command/test_gemms.py)
  add_python_test(project_api ${pytest} tests/project/test_api.py)
  add_python_test(project_cxx ${pytest} tests/project/test_cxx.py "--build=${PROJECT_BINARY_DIR}")
  add_python_test(project_manual ${pytest} tests/project/test_manual.py "--build=${PROJECT_BINARY_DIR}")
  add_python_test(project_install ${pytest} tests/project/test_install.py "--build=${PROJECT_BINARY_DIR}")
  add_python_test(project_conda ${pytest} tests/project/test_conda.py)
  set_tests_properties(project_conda PROPERTIES SKIP_REGULAR_EXPRESSION "there is no conda")
  # Each builds haul twice more, so they start first.
  set_tests_properties(project_install project_conda PROPERTIES COST 1000 LABELS slow)
endif()
