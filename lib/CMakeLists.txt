add_folders(poolshift_support support)
target_include_directories(poolshift_support PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
target_link_libraries(poolshift_support
  PUBLIC Boost::headers fmt::fmt Threads::Threads
  PRIVATE Boost::url ICU::uc OpenSSL::Crypto spdlog::spdlog PkgConfig::xxhash)

add_folders(poolshift_model model)
target_link_libraries(poolshift_model PUBLIC poolshift_support nlohmann_json::nlohmann_json)
compile_apart(model/release.cpp)
set_source_files_properties(model/release.cpp PROPERTIES
  COMPILE_DEFINITIONS POOLSHIFT_VERSION="${PROJECT_VERSION}")

add_folders(poolshift_cutover cutover)
target_link_libraries(poolshift_cutover PUBLIC poolshift_model)
compile_apart(cutover/claim.cpp cutover/rescue.cpp cutover/verdict.cpp)

add_folders(poolshift_config config)
target_link_libraries(poolshift_config PUBLIC poolshift_model PRIVATE tomlplusplus::tomlplusplus)

add_folders(poolshift_trust trust)
target_link_libraries(poolshift_trust PUBLIC poolshift_model PRIVATE OpenSSL::Crypto)

add_folders(poolshift_ceph ceph ceph/data)
target_link_libraries(poolshift_ceph
  PUBLIC poolshift_model
  PRIVATE ${LIBRBD} ${LIBRADOS} PkgConfig::xxhash ZLIB::ZLIB)

# This is a library of its own so that the guard does not load libvirt.
add_folders(poolshift_xml hypervisor/xml)
target_link_libraries(poolshift_xml PUBLIC poolshift_model PRIVATE pugixml::pugixml)

add_folders(poolshift_libvirt hypervisor)
target_link_libraries(poolshift_libvirt PUBLIC poolshift_xml PRIVATE PkgConfig::libvirt)

add_folders(poolshift_http http)
target_link_libraries(poolshift_http PUBLIC poolshift_trust PRIVATE OpenSSL::SSL CURL::libcurl)
# Beast is slow to compile, and the CLI needs no server.
compile_apart(http/server.cpp)
if(POOLSHIFT_SANITIZE MATCHES thread)
  # GCC warns that ThreadSanitizer does not follow Asio's fences.
  target_compile_options(poolshift_http PRIVATE -Wno-tsan)
endif()

add_folders(poolshift_program program)
target_link_libraries(poolshift_program PUBLIC poolshift_config poolshift_http PRIVATE CLI11::CLI11 PkgConfig::systemd)
compile_apart(program/command.cpp)
