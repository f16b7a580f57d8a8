cmake_minimum_required(VERSION 3.21)
project(kernels LANGUAGES NONE)
find_program(CUBINET cubinet REQUIRED)

set(manifest "${CMAKE_CURRENT_SOURCE_DIR}/kernels.yaml")
set(bundle "${CMAKE_CURRENT_BINARY_DIR}/kernels.cubinet")
add_custom_command(
  OUTPUT "${bundle}"
  COMMAND "${CUBINET}" build "${manifest}" -o "${bundle}" --depfile "${bundle}.d"
  DEPENDS "${manifest}"
  DEPFILE "${bundle}.d"
  VERBATIM
)
add_custom_target(kernels ALL DEPENDS "${bundle}")
