add_library(poolshift_support STATIC
  support/encoding.cpp
  support/files.cpp
  support/log.cpp
  support/parallel.cpp
  support/periodic.cpp
  support/process.cpp
  support/text.cpp
  support/time.cpp
  support/units.cpp
  support/url.cpp)
target_include_directories(poolshift_support PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(poolshift_support
  PUBLIC Boost::headers fmt::fmt Threads::Threads
  PRIVATE Boost::url ICU::uc OpenSSL::Crypto spdlog::spdlog PkgConfig::xxhash)

add_library(poolshift_model STATIC
  model/attachment.cpp
  model/claim.cpp
  model/guard.cpp
  model/image.cpp
  model/json.cpp
  model/level_2.cpp
  model/levels.cpp
  model/managers.cpp
  model/messages.cpp
  model/migration.cpp
  model/names.cpp
  model/peer.cpp
  model/release.cpp
  model/rescue.cpp
  model/stack.cpp
  model/storage.cpp
  model/verdict.cpp)
target_link_libraries(poolshift_model PUBLIC poolshift_support nlohmann_json::nlohmann_json)
set_source_files_properties(model/release.cpp PROPERTIES
  COMPILE_DEFINITIONS POOLSHIFT_VERSION="${PROJECT_VERSION}")

add_library(poolshift_config STATIC config/config.cpp)
target_link_libraries(poolshift_config PUBLIC poolshift_model PRIVATE tomlplusplus::tomlplusplus)

add_library(poolshift_trust STATIC trust/certificates.cpp trust/identity.cpp)
target_link_libraries(poolshift_trust PUBLIC poolshift_model PRIVATE OpenSSL::Crypto)

add_library(poolshift_ceph STATIC
  ceph/allocation.cpp
  ceph/ancestry.cpp
  ceph/census.cpp
  ceph/changes.cpp
  ceph/data_objects.cpp
  ceph/differences.cpp
  ceph/head_copier.cpp
  ceph/image.cpp
  ceph/lock_owner.cpp
  ceph/metadata.cpp
  ceph/object_copier.cpp
  ceph/object_pairs.cpp
  ceph/object_view.cpp
  ceph/objects.cpp
  ceph/obstacles.cpp
  ceph/open_images.cpp
  ceph/overlay.cpp
  ceph/own_connections.cpp
  ceph/patches.cpp
  ceph/pool_map.cpp
  ceph/qcow2.cpp
  ceph/rados.cpp
  ceph/releases.cpp
  ceph/removal.cpp
  ceph/storage.cpp
  ceph/store.cpp
  ceph/survey.cpp
  ceph/window.cpp)
target_link_libraries(poolshift_ceph
  PUBLIC poolshift_model
  PRIVATE ${LIBRBD} ${LIBRADOS} PkgConfig::xxhash ZLIB::ZLIB)

# Apart from the rest, so that the guard does not load libvirt.
add_library(poolshift_xml STATIC
  hypervisor/edit_xml.cpp
  hypervisor/indirect.cpp
  hypervisor/read_xml.cpp)
target_link_libraries(poolshift_xml PUBLIC poolshift_model PRIVATE pugixml::pugixml)

add_library(poolshift_libvirt STATIC
  hypervisor/connection.cpp
  hypervisor/libvirt.cpp
  hypervisor/probes.cpp
  hypervisor/qmp.cpp)
target_link_libraries(poolshift_libvirt PUBLIC poolshift_xml PRIVATE PkgConfig::libvirt)

add_library(poolshift_http STATIC
  http/client.cpp
  http/leader_client.cpp
  http/message.cpp
  http/server.cpp
  http/tls.cpp
  http/web.cpp)
target_link_libraries(poolshift_http PUBLIC poolshift_trust PRIVATE OpenSSL::SSL CURL::libcurl)

if(POOLSHIFT_SANITIZE MATCHES thread)
  # About Asio's fences, which ThreadSanitizer does not follow.
  target_compile_options(poolshift_http PRIVATE -Wno-tsan)
endif()

add_library(poolshift_program STATIC program/command.cpp program/daemon.cpp)
target_link_libraries(poolshift_program PUBLIC poolshift_config poolshift_http PRIVATE CLI11::CLI11 PkgConfig::systemd)
