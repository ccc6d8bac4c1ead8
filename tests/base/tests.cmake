add_test(NAME base_locations COMMAND ${CMAKE_COMMAND} -DCHECK=ON -P "${PROJECT_SOURCE_DIR}/cmake/locations.cmake")
