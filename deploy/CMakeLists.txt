# What `cmake --install` and the .deb hold.

include(GNUInstallDirs)

install(TARGETS belfry-broker belfry-gateway)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/proto/belfry DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY monitoring DESTINATION ${CMAKE_INSTALL_DATADIR}/belfry)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
# Debian's place for them, which is outside any prefix.
install(FILES debian/belfry-broker.service debian/belfry-gateway.service
  DESTINATION /lib/systemd/system COMPONENT systemd EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS
  ${PROJECT_BINARY_DIR} belfry Unspecified / ${PROJECT_BINARY_DIR} belfry systemd /)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "Belfry <belfry@example.invalid>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Real-time events and notifications for browsers")
set(CPACK_PACKAGE_DESCRIPTION "A broker that backends publish to, and gateways that hold WebSockets.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, ca-certificates")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/debian/postinst
  ${CMAKE_CURRENT_SOURCE_DIR}/debian/prerm)
include(CPack)
