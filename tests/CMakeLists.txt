find_package(GTest REQUIRED)

file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS
  common/*_test.cc broker/*_test.cc gateway/*_test.cc)
add_executable(belfry-tests ${unit_tests})
target_link_libraries(belfry-tests PRIVATE broker_api broker_cluster gateway_http GTest::gmock_main)

file(GLOB load CONFIGURE_DEPENDS bench/*.cc)
add_executable(belfry-load ${load})
target_link_libraries(belfry-load PRIVATE belfry_common absl::flags absl::flags_parse)

# It links only with BELFRY_SANITIZER=address. Elsewhere it is here for the linter.
add_executable(belfry-fuzz EXCLUDE_FROM_ALL fuzz/main.cc fuzz/parsers.cc fuzz/rig.cc fuzz/sessions.cc)
target_link_libraries(belfry-fuzz PRIVATE broker_bus gateway_http GTest::gtest)
target_link_options(belfry-fuzz PRIVATE -fsanitize=fuzzer)
