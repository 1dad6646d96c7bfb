add_library(belfry_common STATIC
  admin_server.cc
  audit.cc
  certificate.cc
  clock.cc
  grpc_client.cc
  http_client.cc
  http_server.cc
  ids.cc
  item_queue.cc
  json.cc
  listener.cc
  log.cc
  log_writer.cc
  loop.cc
  metrics.cc
  process.cc
  resources.cc
  settings.cc
  stream.cc
  topic.cc
  watchdog.cc
  wire.cc)
set_source_files_properties(process.cc PROPERTIES
  COMPILE_DEFINITIONS BELFRY_VERSION="${PROJECT_VERSION}")
target_link_libraries(belfry_common PUBLIC
  belfry_proto PkgConfig::grpc Boost::json Boost::url spdlog::spdlog simdjson::simdjson
  absl::btree absl::cord absl::flat_hash_map absl::random_random absl::statusor
  absl::synchronization absl::time
  OpenSSL::SSL PkgConfig::grpc_core PkgConfig::prometheus Threads::Threads PRIVATE PkgConfig::curl)
# Asio would hand a short wait the memory of an earlier, larger operation, for as long as it lasts.
target_compile_definitions(belfry_common PUBLIC BOOST_ASIO_DISABLE_SMALL_BLOCK_RECYCLING)

# What both programs link. jemalloc is much faster than glibc's malloc when threads free each
# other's memory.
add_library(belfry_allocator OBJECT allocator.cc)
if(NOT BELFRY_SANITIZER)
  target_link_libraries(belfry_allocator PUBLIC PkgConfig::jemalloc)
  target_link_options(belfry_allocator INTERFACE LINKER:--export-dynamic-symbol=malloc_conf)
endif()
