find_package(GTest REQUIRED)

# One program of unit tests for each of common/, broker/ and gateway/.
function(add_unit_tests program)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/${program}/*.cc)
  add_executable(belfry-${program}-tests ${sources})
  use_shared_libraries(belfry-${program}-tests)
  target_link_libraries(belfry-${program}-tests PUBLIC ${ARGN} GTest::gmock_main)
endfunction()
add_unit_tests(common common_net common_protocol common_rpc)
add_unit_tests(broker broker_wiring)
add_unit_tests(gateway gateway_http)

file(GLOB load CONFIGURE_DEPENDS bench/*.cc)
add_executable(belfry-load ${load})
use_shared_libraries(belfry-load)
target_link_libraries(belfry-load PUBLIC
  common_net common_protocol common_rpc absl::flags absl::flags_parse)

# It links only with BELFRY_SANITIZER=address. Elsewhere it is here for the linter.
file(GLOB fuzz CONFIGURE_DEPENDS fuzz/*.cc)
add_executable(belfry-fuzz EXCLUDE_FROM_ALL ${fuzz})
use_shared_libraries(belfry-fuzz)
target_link_libraries(belfry-fuzz PUBLIC broker_sockets_commands gateway_http GTest::gtest)
target_link_options(belfry-fuzz PRIVATE -fsanitize=fuzzer)
