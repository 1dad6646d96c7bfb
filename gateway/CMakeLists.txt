# The gateway's folders, lowest first. cmake/folders.cmake explains USES.
add_folder(web)
add_folder(auth LINKS PkgConfig::jose)
add_folder(fanout)
add_folder(link)
add_folder(session USES fanout link)
add_folder(http USES auth fanout link session web)

include(web/embed_assets.cmake)

add_executable(belfry-gateway config.cc main.cc)
use_precompiled_headers(belfry-gateway)
target_link_libraries(belfry-gateway PUBLIC gateway_http belfry_allocator)
