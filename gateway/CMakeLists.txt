# The gateway's folders, lowest first. common/cmake/folders.cmake explains USES.
add_folder(web)
add_folder(auth LINKS PkgConfig::jose)
add_folder(link)
add_folder(fanout)
add_folder(jsonrpc)
add_folder(session USES fanout jsonrpc)
add_folder(worker USES fanout link session)
add_folder(websocket USES fanout jsonrpc session worker)
add_folder(http USES auth link web websocket worker)

include(web/embed_assets.cmake)

add_executable(belfry-gateway config.cc main.cc)
use_shared_libraries(belfry-gateway)
target_link_libraries(belfry-gateway PUBLIC gateway_http belfry_allocator)
