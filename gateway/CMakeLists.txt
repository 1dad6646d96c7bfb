add_subdirectory(auth)
add_subdirectory(fanout)
add_subdirectory(link)
add_subdirectory(session)
add_subdirectory(web)
add_subdirectory(http)

add_executable(belfry-gateway config.cc main.cc)
target_link_libraries(belfry-gateway PRIVATE gateway_http belfry_allocator)
