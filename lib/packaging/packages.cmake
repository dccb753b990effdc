# What `cmake --install` and `cpack -G DEB` deliver. Each package is one component.

set(here ${CMAKE_CURRENT_LIST_DIR})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${here}/hardening.conf)
file(READ ${here}/hardening.conf HARDENING)

function(define_package component package depends description)
  string(TOUPPER ${component} upper)
  set(CPACK_DEBIAN_${upper}_PACKAGE_NAME ${package} PARENT_SCOPE)
  set(CPACK_DEBIAN_${upper}_PACKAGE_DEPENDS "${depends}" PARENT_SCOPE)
  set(CPACK_COMPONENT_${upper}_DESCRIPTION ${description} PARENT_SCOPE)
  install(FILES LICENSE DESTINATION share/doc/${package} RENAME copyright COMPONENT ${component})
endfunction()

function(install_daemon role folder)
  set(PACKAGE poolshift-${role})
  set(made ${PROJECT_BINARY_DIR}/packaging/${role})
  configure_file(${folder}/${PACKAGE}.service ${made}/${PACKAGE}.service @ONLY)
  configure_file(${here}/postinst ${made}/postinst @ONLY)
  configure_file(${here}/prerm ${made}/prerm @ONLY)
  string(TOUPPER ${role} upper)
  set(CPACK_DEBIAN_${upper}_PACKAGE_CONTROL_EXTRA ${made}/postinst ${made}/prerm PARENT_SCOPE)
  install(TARGETS ${PACKAGE} COMPONENT ${role})
  install(FILES ${made}/${PACKAGE}.service DESTINATION lib/systemd/system COMPONENT ${role})
  install(FILES ${folder}/${PACKAGE}.8 DESTINATION share/man/man8 COMPONENT ${role})
  install(FILES ${folder}/${role}.toml DESTINATION share/poolshift COMPONENT ${role})
endfunction()

define_package(cli poolshift python3-osc-lib "The command line, which also audits a cloud by itself.")
install(TARGETS poolshift COMPONENT cli)
install(PROGRAMS coordinator/cli/openstack/poolshift-openstack-api TYPE BIN COMPONENT cli)
install(FILES coordinator/cli/poolshift.1 coordinator/cli/openstack/poolshift-openstack-api.1
  DESTINATION share/man/man1 COMPONENT cli)
install(FILES coordinator/cli/poolshift.toml.5 DESTINATION share/man/man5 COMPONENT cli)
install(FILES coordinator/cli/cli.toml coordinator/server/api/openapi.yaml DESTINATION share/poolshift COMPONENT cli)
install(FILES coordinator/cli/completion.bash DESTINATION share/bash-completion/completions
  RENAME poolshift COMPONENT cli)
install(PROGRAMS ${here}/container-init DESTINATION share/poolshift COMPONENT cli)
install(DIRECTORY docs DESTINATION share/doc/poolshift COMPONENT cli)

set(same_cli "poolshift (= ${PROJECT_VERSION})")
define_package(coordinator poolshift-coordinator "${same_cli}, systemd | systemd-sysusers"
  "The coordinator, which plans, copies and proves moves.")
install_daemon(coordinator coordinator/server)
install(FILES coordinator/server/sysusers.conf DESTINATION lib/sysusers.d RENAME poolshift-coordinator.conf
  COMPONENT coordinator)
install(FILES coordinator/server/alerts.yml coordinator/server/dashboard.json DESTINATION share/poolshift
  COMPONENT coordinator)

define_package(agent poolshift-agent "${same_cli}" "The agent and the guard, for each libvirt host.")
install_daemon(agent agents/host)
install(TARGETS poolshift-guard COMPONENT agent)
install(FILES agents/guard/poolshift-guard.8 DESTINATION share/man/man8 COMPONENT agent)
install(PROGRAMS ${here}/container-agent DESTINATION share/poolshift COMPONENT agent)
set(CPACK_DEBIAN_AGENT_PACKAGE_RECOMMENDS "libvirt-daemon-system (>= 9.0), qemu-block-extra")

# Only in its package, which puts it beside Debian's Nova. Elsewhere, pip installs it.
define_package(openstack python3-poolshift-openstack
  "python3 (>= 3.9), python3-cryptography, python3-oslo.concurrency, python3-oslo.config, python3-oslo.log, python3-oslo.utils"
  "The drivers for Nova and Cinder.")
install(FILES agents/openstack/poolshift_openstack.pth
  DESTINATION lib/python3/dist-packages COMPONENT openstack EXCLUDE_FROM_ALL)
install(DIRECTORY agents/openstack/poolshift_openstack
  DESTINATION lib/python3/dist-packages COMPONENT openstack EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
set(CPACK_DEBIAN_OPENSTACK_PACKAGE_ARCHITECTURE all)
set(CPACK_DEBIAN_OPENSTACK_PACKAGE_RECOMMENDS poolshift)

set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The poolshift project")
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "moves Ceph RBD volumes between pools under running guests")
set(CPACK_STRIP_FILES ON)
include(CPack)
