# Finds the libraries that Belfry stands on, and compiles their largest headers once for all files.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Protobuf REQUIRED)
find_package(absl REQUIRED)
find_package(Boost 1.81 REQUIRED COMPONENTS json url)
find_package(OpenSSL REQUIRED)
find_package(simdjson REQUIRED)
find_package(spdlog REQUIRED)
pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
pkg_check_modules(jose REQUIRED IMPORTED_TARGET jose)
pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(grpc_core REQUIRED IMPORTED_TARGET grpc)
pkg_check_modules(libpq REQUIRED IMPORTED_TARGET libpq)
pkg_check_modules(nats REQUIRED IMPORTED_TARGET libnats)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)

# Adds the target belfry_libraries: the libraries that any folder may use, and their precompiled
# headers. Call it once the compiler's options are set.
function(add_shared_libraries)
  file(CONFIGURE OUTPUT empty.cc CONTENT "")
  add_library(belfry_libraries STATIC ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)
  target_link_libraries(belfry_libraries PUBLIC
    PkgConfig::grpc PkgConfig::grpc_core protobuf::libprotobuf PkgConfig::prometheus
    Boost::json Boost::url OpenSSL::SSL simdjson::simdjson spdlog::spdlog Threads::Threads
    absl::btree absl::cord absl::flat_hash_map absl::random_random absl::statusor
    absl::synchronization absl::time)
  # Asio would hand a short wait the memory of an earlier, larger operation, for as long as it lasts.
  target_compile_definitions(belfry_libraries PUBLIC BOOST_ASIO_DISABLE_SMALL_BLOCK_RECYCLING)
  target_precompile_headers(belfry_libraries PRIVATE
    <algorithm> <deque> <functional> <list> <map> <memory> <mutex> <thread> <utility>
    <absl/container/btree_map.h> <absl/container/btree_set.h> <absl/container/flat_hash_map.h>
    <absl/container/flat_hash_set.h> <absl/container/node_hash_map.h> <absl/status/statusor.h>
    <boost/asio/io_context.hpp> <boost/asio/ip/tcp.hpp> <boost/asio/steady_timer.hpp>
    <boost/beast/http.hpp> <fmt/format.h> <spdlog/spdlog.h> <grpcpp/grpcpp.h>
    <google/protobuf/message.h> <google/protobuf/struct.pb.h> <google/protobuf/timestamp.pb.h>)
endfunction()

# Gives a target the shared libraries and their precompiled headers, and compiles its files as one
# unit. That halves the time of a build, most of which goes into the same templates again and again.
# So two files of one target must not have the same private name.
function(use_shared_libraries target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(${target} PUBLIC belfry_libraries belfry_proto)
  target_precompile_headers(${target} REUSE_FROM belfry_libraries)
endfunction()
