# add_folder(PATH [USES folder...] [LINKS library...])
#
# Makes a library of the .cc files in PATH, which is relative to the calling program's folder. The
# library of broker/cluster/transport is named broker_cluster_transport.
#
# USES lists the sibling folders whose headers it may include. Each must have been added before it,
# so there can be no cycle. Every folder outside common/ may also include all of common/.
# scripts/lint checks the includes against the table that is written here.

set(folder_table ${PROJECT_BINARY_DIR}/folders.txt)
file(WRITE ${folder_table} "")

function(add_folder path)
  cmake_parse_arguments(PARSE_ARGV 1 folder "" "" "USES;LINKS")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME program)
  list(TRANSFORM folder_USES PREPEND ${program}/)
  get_property(common_folders GLOBAL PROPERTY common_folders)
  if(program STREQUAL common)
    set_property(GLOBAL APPEND PROPERTY common_folders common/${path})
  else()
    list(APPEND folder_USES ${common_folders})
  endif()

  string(REPLACE / _ target ${program}/${path})
  file(GLOB sources CONFIGURE_DEPENDS ${path}/*.cc)
  if(NOT sources)
    set(sources ${PROJECT_BINARY_DIR}/empty.cc)  # The folder has only headers.
  endif()
  add_library(${target} STATIC ${sources})
  use_shared_libraries(${target})
  target_link_libraries(${target} PRIVATE ${folder_LINKS})
  foreach(used IN LISTS folder_USES)
    string(REPLACE / _ used_target ${used})
    if(NOT TARGET ${used_target})
      message(FATAL_ERROR "${program}/${path} uses ${used}, which must be added before it")
    endif()
    target_link_libraries(${target} PUBLIC ${used_target})
  endforeach()

  list(JOIN folder_USES " " used_folders)
  file(APPEND ${folder_table} "${program}/${path} ${used_folders}\n")
endfunction()
