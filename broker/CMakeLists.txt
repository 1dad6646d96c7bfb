add_subdirectory(db)
add_subdirectory(access)
add_subdirectory(bus)
add_subdirectory(cluster)
add_subdirectory(inbox)
add_subdirectory(api)

add_executable(belfry-broker config.cc main.cc)
target_link_libraries(belfry-broker PRIVATE broker_api belfry_allocator)
