# The broker's folders, lowest first. common/cmake/folders.cmake explains USES.
add_folder(db LINKS PkgConfig::libpq)
add_folder(cluster)
add_folder(cluster/transport USES cluster LINKS PkgConfig::nats)
add_folder(cluster/mesh USES cluster cluster/transport LINKS PkgConfig::xxhash)
add_folder(cluster/lease USES cluster db)
add_folder(hooks)
add_folder(moderation USES hooks)
add_folder(access USES cluster db hooks LINKS PkgConfig::xxhash)
add_folder(access/authorizers USES access db hooks)
add_folder(auth USES access cluster db)
add_folder(gateways USES cluster)
add_folder(sockets/registry)
add_folder(publish USES access cluster gateways sockets/registry)
add_folder(presence USES cluster gateways publish sockets/registry)
add_folder(sockets USES access auth cluster db gateways presence publish sockets/registry)
add_folder(sockets/commands
  USES access auth cluster gateways moderation presence publish sockets sockets/registry)
add_folder(inbox USES access db publish)
add_folder(outbox USES access cluster db inbox publish)
add_folder(jobs USES cluster db publish)
add_folder(server/requests)
add_folder(server USES auth server/requests LINKS ${GRPC_REFLECTION})
add_folder(services
  USES access auth cluster db gateways inbox jobs outbox publish server server/requests sockets
       sockets/commands sockets/registry
  LINKS health_proto)
add_folder(wiring
  USES access access/authorizers auth cluster cluster/lease cluster/mesh cluster/transport db
       gateways hooks inbox jobs moderation outbox presence publish server services sockets
       sockets/commands sockets/registry)

add_executable(belfry-broker main.cc)
use_shared_libraries(belfry-broker)
target_link_libraries(belfry-broker PUBLIC broker_wiring belfry_allocator)

# The migrations are built into the broker, in the order of their names.
file(GLOB migrations CONFIGURE_DEPENDS db/migrations/*.sql)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${migrations})
foreach(path IN LISTS migrations)
  file(READ ${path} sql)
  string(APPEND literals "R\"sql(${sql})sql\",\n")
endforeach()
file(CONFIGURE OUTPUT migrations.inc CONTENT "@literals@" @ONLY)
target_include_directories(broker_db PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
