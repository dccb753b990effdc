add_library(poolshift_model STATIC
  model/attachment.cpp
  model/claim.cpp
  model/files.cpp
  model/guard.cpp
  model/image.cpp
  model/json.cpp
  model/level1/lower.cpp
  model/levels.cpp
  model/log.cpp
  model/managers.cpp
  model/messages.cpp
  model/parallel.cpp
  model/peer.cpp
  model/periodic.cpp
  model/release.cpp
  model/rescue.cpp
  model/storage.cpp
  model/text.cpp
  model/time.cpp
  model/url.cpp)
target_include_directories(poolshift_model PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(poolshift_model
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE spdlog::spdlog PkgConfig::xxhash)
set_source_files_properties(model/release.cpp PROPERTIES
  COMPILE_DEFINITIONS POOLSHIFT_VERSION="${PROJECT_VERSION}")

add_library(poolshift_config STATIC config/command.cpp config/config.cpp)
target_link_libraries(poolshift_config PUBLIC poolshift_model PRIVATE tomlplusplus::tomlplusplus CLI11::CLI11)

add_library(poolshift_trust STATIC trust/certificates.cpp trust/identity.cpp)
target_link_libraries(poolshift_trust PUBLIC poolshift_model PRIVATE OpenSSL::Crypto)

add_library(poolshift_ceph STATIC
  ceph/allocation.cpp
  ceph/ancestry.cpp
  ceph/changes.cpp
  ceph/copier.cpp
  ceph/data_objects.cpp
  ceph/differences.cpp
  ceph/head_copier.cpp
  ceph/image.cpp
  ceph/lock_care.cpp
  ceph/metadata.cpp
  ceph/objects.cpp
  ceph/overlay.cpp
  ceph/own_connections.cpp
  ceph/qcow2.cpp
  ceph/rados.cpp
  ceph/storage.cpp
  ceph/store.cpp
  ceph/survey.cpp)
target_link_libraries(poolshift_ceph
  PUBLIC poolshift_model
  PRIVATE ${LIBRBD} ${LIBRADOS} Boost::headers OpenSSL::Crypto PkgConfig::xxhash ZLIB::ZLIB)

# Apart from the rest, so that the guard does not load libvirt.
add_library(poolshift_xml STATIC
  hypervisor/edit_xml.cpp
  hypervisor/indirect.cpp
  hypervisor/read_xml.cpp)
target_link_libraries(poolshift_xml PUBLIC poolshift_model PRIVATE pugixml::pugixml)

add_library(poolshift_libvirt STATIC
  hypervisor/connection.cpp
  hypervisor/libvirt.cpp
  hypervisor/qmp.cpp)
target_link_libraries(poolshift_libvirt PUBLIC poolshift_xml PRIVATE PkgConfig::libvirt)

add_library(poolshift_http STATIC
  http/client.cpp
  http/leader_client.cpp
  http/message.cpp
  http/server.cpp
  http/tls.cpp
  http/web.cpp)
target_link_libraries(poolshift_http PUBLIC poolshift_trust PRIVATE Boost::headers OpenSSL::SSL CURL::libcurl)

if(POOLSHIFT_SANITIZE MATCHES thread)
  # About Asio's fences, which ThreadSanitizer does not follow.
  target_compile_options(poolshift_http PRIVATE -Wno-tsan)
endif()

add_library(poolshift_daemon STATIC config/daemon.cpp)
target_link_libraries(poolshift_daemon PUBLIC poolshift_config poolshift_http PRIVATE PkgConfig::systemd)
