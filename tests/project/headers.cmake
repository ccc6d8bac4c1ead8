# Each public header compiles alone, without a warning, as C99 and as C++17.
file(GLOB headers "${ROOT}/include/haul/*.h")
if(NOT headers)
  message(FATAL_ERROR "there are no headers under ${ROOT}")
endif()
set(strict -fsyntax-only -pedantic -Wall -Wextra -Wundef -Werror "-I${ROOT}/include")
# locations.h holds macros alone, and ISO C forbids an empty translation unit.
set(c_headers ${headers})
list(FILTER c_headers EXCLUDE REGEX "/locations.h$")
execute_process(COMMAND "${COMPILER}" -x c -std=c99 ${strict} -Wstrict-prototypes ${c_headers} COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${COMPILER}" -x c++ -std=c++17 ${strict} ${headers} COMMAND_ERROR_IS_FATAL ANY)
