#include <fmt/core.h>

#include <sstream>

#include "document.hpp"
#include "poolshift/hypervisor/disk_xml.hpp"

namespace poolshift::xml {
namespace {

std::string_view value(pugi::xml_node node, const char* attribute) {
    return node.attribute(attribute).value();
}

std::optional<Credentials> read_credentials(pugi::xml_node auth) {
    if (auth.empty()) return std::nullopt;
    const auto secret = auth.child("secret");
    return Credentials{std::string(value(auth, "username")), std::string(value(secret, "uuid")),
                       std::string(value(secret, "usage"))};
}

Disk read_disk(pugi::xml_node element, Definition definition) {
    const auto source = element.child("source");
    const auto format = value(element.child("driver"), "type");
    const auto limit = [&](const char* name) {
        return element.child("iotune").child(name).text().as_ullong();
    };
    Disk disk{
        .definition = definition,
        .target = std::string(value(element.child("target"), "dev")),
        .source = read_source(source),
        .snapshot = std::string(value(source.child("snapshot"), "name")),
        .credentials = read_credentials(beside_or_inside(element, "auth")),
        .raw = (format.empty() || format == "raw") && source.child("slices").empty(),
        .read_only = !element.child("readonly").empty(),
        .shareable = !element.child("shareable").empty(),
        .encrypted = !beside_or_inside(element, "encryption").empty(),
        .limits = {limit("write_iops_sec"), limit("write_bytes_sec"), limit("total_iops_sec"),
                   limit("total_bytes_sec"), limit("read_iops_sec"), limit("read_bytes_sec")}};
    if (format == "qcow2" && source.child("slices").empty()) disk.qcow2 = true;
    if (value(element.child("driver"), "cache") == "unsafe") disk.unflushed = true;
    for (auto below = element.child("backingStore"); !below.empty();
         below = below.child("backingStore")) {
        if (auto backing = read_source(below.child("source")); !backing.path.empty()) {
            disk.backing.push_back(std::move(backing));
        }
    }
    if (const auto mirror = element.child("mirror")) {
        disk.job = BlockJob{std::string(value(mirror, "job")), value(mirror, "ready") == "yes",
                            read_source(mirror.child("source"))};
    }
    return disk;
}

void add_disks(pugi::xml_node parent, Definition definition, std::vector<Disk>& disks) {
    for (const auto element : parent.children("disk")) {
        auto disk = read_disk(element, definition);
        if (!disk.all_sources().empty()) disks.push_back(std::move(disk));
    }
}

bool has_nova_metadata(pugi::xml_node domain) {
    for (const auto element : domain.child("metadata").children()) {
        for (const auto attribute : element.attributes()) {
            if (std::string_view(attribute.value())
                    .starts_with("http://openstack.org/xmlns/libvirt/nova/"))
                return true;
        }
    }
    return false;
}

}  // namespace

pugi::xml_document parse(std::string_view text) {
    pugi::xml_document document;
    const auto result =
        document.load_buffer(text.data(), text.size(),
                             pugi::parse_default | pugi::parse_ws_pcdata | pugi::parse_comments);
    if (!result) {
        throw Error("bad-xml", fmt::format("cannot read libvirt's XML at byte {}: {}",
                                           result.offset, result.description()));
    }
    return document;
}

std::string to_text(pugi::xml_node node) {
    std::ostringstream text;
    node.print(text, "", pugi::format_raw);
    return text.str();
}

pugi::xml_node find_disk(pugi::xml_node domain, const std::string& target) {
    for (const auto disk : domain.child("devices").children("disk")) {
        if (value(disk.child("target"), "dev") == target) return disk;
    }
    return {};
}

DiskSource read_source(pugi::xml_node source) {
    if (value(source, "protocol") != "rbd") return {};
    DiskSource result{std::string(value(source, "name"))};
    for (const auto host : source.children("host")) {
        result.monitors.push_back(
            {std::string(value(host, "name")), std::string(value(host, "port"))});
    }
    return result;
}

pugi::xml_node beside_or_inside(pugi::xml_node disk, const char* name) {
    const auto inside = disk.child("source").child(name);
    return inside.empty() ? disk.child(name) : inside;
}

Domain read_domain(std::string_view domain, Definition definition) {
    const auto document = parse(domain);
    const auto root = document.child("domain");
    Domain result{.uuid = root.child_value("uuid"),
                  .name = root.child_value("name"),
                  .run = root.attribute("id").as_int(-1),
                  .managed_by_nova = has_nova_metadata(root)};
    add_disks(root.child("devices"), definition, result.disks);
    return result;
}

std::vector<Disk> read_snapshot(std::string_view snapshot) {
    const auto document = parse(snapshot);
    const auto root = document.child("domainsnapshot");
    std::vector<Disk> disks;
    for (const auto parent : {root.child("domain").child("devices"),
                              root.child("inactiveDomain").child("devices"), root.child("disks")}) {
        add_disks(parent, Definition::snapshot, disks);
    }
    return disks;
}

std::string disk_element(std::string_view domain, const std::string& target) {
    return to_text(find_disk(parse(domain).child("domain"), target));
}

std::string disk_alias(std::string_view domain, const std::string& target) {
    return std::string(
        value(find_disk(parse(domain).child("domain"), target).child("alias"), "name"));
}

std::string source_path(std::string_view disk) {
    return read_source(parse(disk).child("disk").child("source")).path;
}

}  // namespace poolshift::xml
