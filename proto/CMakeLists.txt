# Compiles `files`, named relative to `root`, into the library `target`.
function(add_proto_library target root)
  set(inputs ${ARGN})
  list(TRANSFORM inputs PREPEND ${root}/)
  set(sources ${ARGN})
  list(TRANSFORM sources REPLACE "(.*)\\.proto$" "${CMAKE_CURRENT_BINARY_DIR}/\\1.pb.cc")
  set(headers ${sources})
  list(TRANSFORM headers REPLACE "\\.cc$" ".h")
  add_custom_command(
    OUTPUT ${sources} ${headers}
    COMMAND protobuf::protoc --proto_path=${root} --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${inputs}
    DEPENDS ${inputs})
  add_library(${target} STATIC ${sources})
  target_include_directories(${target} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
endfunction()

add_proto_library(belfry_proto ${CMAKE_CURRENT_SOURCE_DIR}
  belfry/v1/access.proto
  belfry/v1/bus.proto
  belfry/v1/events.proto
  belfry/v1/inbox.proto
  belfry/v1/link.proto
  belfry/v1/moderator.proto
  belfry/v1/notifications.proto
  belfry/v1/peer.proto)

find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED)
add_proto_library(health_proto ${GRPC_PROTO_DIR} grpc/health/v1/health.proto)
