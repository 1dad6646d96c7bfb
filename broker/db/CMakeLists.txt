# The migrations are built into the broker, in the order of their names.
file(GLOB migrations CONFIGURE_DEPENDS migrations/*.sql)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${migrations})
foreach(path IN LISTS migrations)
  file(READ ${path} sql)
  string(APPEND literals "R\"sql(${sql})sql\",\n")
endforeach()
file(CONFIGURE OUTPUT migrations.inc CONTENT "@literals@" @ONLY)

add_library(broker_db STATIC
  connection.cc connection_pool.cc lease.cc migrate.cc sql.cc transaction.cc)
target_include_directories(broker_db PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(broker_db PUBLIC belfry_common PRIVATE PkgConfig::libpq)
