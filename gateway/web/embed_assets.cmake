# The client and the specs are built into the gateway. Debian's esbuild needs no Node.js.
find_program(ESBUILD esbuild REQUIRED)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/src/*.js)
set(bundle ${CMAKE_CURRENT_BINARY_DIR}/belfry.js)
add_custom_command(
  OUTPUT ${bundle}
  COMMAND ${ESBUILD} ${CMAKE_CURRENT_LIST_DIR}/src/index.js --bundle --minify --format=esm
          --target=es2022 --log-level=warning --outfile=${bundle}
  DEPENDS ${modules})

foreach(path ${bundle} ${CMAKE_CURRENT_LIST_DIR}/specs/openapi.json
        ${CMAKE_CURRENT_LIST_DIR}/specs/asyncapi.json)
  cmake_path(GET path FILENAME name)
  add_custom_command(
    OUTPUT ${name}.inc
    COMMAND ${CMAKE_COMMAND} -DINPUT=${path} -DOUTPUT=${name}.inc
            -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
    DEPENDS ${path} ${CMAKE_CURRENT_LIST_DIR}/embed.cmake)
  list(APPEND literals ${name}.inc)
endforeach()

target_sources(gateway_web PRIVATE ${literals})
target_include_directories(gateway_web PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
