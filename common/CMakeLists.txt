add_folder(base)
add_folder(protocol USES base)
add_folder(runtime USES base)
add_folder(rpc USES base)
add_folder(net USES base runtime LINKS PkgConfig::curl)

set_source_files_properties(runtime/process.cc PROPERTIES
  COMPILE_DEFINITIONS BELFRY_VERSION="${PROJECT_VERSION}")

# What both programs link. jemalloc is much faster than glibc's malloc when threads free each
# other's memory.
add_library(belfry_allocator OBJECT allocator.cc)
if(NOT BELFRY_SANITIZER)
  target_link_libraries(belfry_allocator PUBLIC PkgConfig::jemalloc)
  target_link_options(belfry_allocator INTERFACE LINKER:--export-dynamic-symbol=malloc_conf)
endif()
