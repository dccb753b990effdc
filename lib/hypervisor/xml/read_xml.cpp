#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "lib/hypervisor/xml/indirect.hpp"
#include "poolshift/model/managers.hpp"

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

/// Reads the top of the chain, and every image below it or beside it.
void read_chain(pugi::xml_node element, const StoragePools& pools, Disk& disk) {
    for (auto layer = element; !layer.empty(); layer = layer.child("backingStore")) {
        const auto source = layer.child("source");
        // A file below an overlay is listed without a path: the overlay must lie on the source.
        const auto& above = (disk.backing.empty() ? disk.source : disk.backing.back()).path;
        if (!source.empty() && MoveNames::is_overlay(above.substr(above.rfind('/') + 1)) &&
            sources_in(source, pools).empty())
            disk.backing.emplace_back();
        for (const auto part : {source, source.child("dataStore").child("source")}) {
            for (auto& image : sources_in(part, pools)) {
                if (const auto index = layer.attribute("index")) image.node = index.as_uint();
                const bool top = part == element.child("source") && disk.source.path.empty();
                (top ? disk.source : disk.backing.emplace_back()) = std::move(image);
            }
        }
    }
}

DiskExtra read_extra(pugi::xml_node element) {
    const auto driver = element.child("driver");
    const auto zeroes = value(driver, "detect_zeroes");
    DiskExtra extra;
    if (value(driver, "copy_on_read") == "on") extra.copies_on_read = true;
    if (zeroes == "on" || zeroes == "unmap") extra.detects_zeroes = true;
    if (value(beside_or_inside(element, "encryption"), "engine") == "librbd")
        extra.librbd_encryption = true;
    if (driver.select_nodes("iothreads/iothread").size() > 1) extra.several_iothreads = true;
    return extra;
}

Disk read_disk(pugi::xml_node element, Definition definition, const StoragePools& pools) {
    const auto source = element.child("source");
    const auto format = value(element.child("driver"), "type");
    Disk disk{.definition = definition,
              .target = std::string(value(element.child("target"), "dev")),
              .snapshot = std::string(value(source.child("snapshot"), "name")),
              .credentials = read_credentials(beside_or_inside(element, "auth")),
              .raw = (format.empty() || format == "raw") && source.child("slices").empty(),
              .read_only = !element.child("readonly").empty(),
              .shareable = !element.child("shareable").empty(),
              .encrypted = !beside_or_inside(element, "encryption").empty()};
    if (format == "qcow2" && source.child("slices").empty()) disk.qcow2 = true;
    if (value(element.child("driver"), "cache") == "unsafe") disk.unflushed = true;
    disk.extra = read_extra(element);
    read_chain(element, pools, disk);
    if (const auto mirror = element.child("mirror")) {
        const auto targets = sources_in(mirror.child("source"), pools);
        disk.job = BlockJob{std::string(value(mirror, "job")), value(mirror, "ready") == "yes",
                            targets.empty() ? DiskSource{} : targets.front()};
    }
    return disk;
}

/// `parent` is a <domain>, or a snapshot's own <disks>.
void add_disks(pugi::xml_node parent, Definition definition, const StoragePools& pools,
               std::vector<Disk>& disks) {
    for (const auto& found : parent.select_nodes("devices/disk | disk")) {
        auto disk = read_disk(found.node(), definition, pools);
        if (!disk.all_sources().empty()) disks.push_back(std::move(disk));
    }
    std::ranges::move(other_users(parent, definition), std::back_inserter(disks));
}

/// Leaves out drives for removable media.
std::optional<std::vector<std::string>> disks_not_on_rbd(pugi::xml_node domain,
                                                         const StoragePools& pools) {
    std::vector<std::string> all;
    for (const auto disk : domain.child("devices").children("disk")) {
        const auto kind = value(disk, "device");
        if (kind == "cdrom" || kind == "floppy" ||
            !read_disk(disk, Definition::live, pools).all_sources().empty())
            continue;
        auto& text = all.emplace_back(value(disk.child("target"), "dev"));
        for (const char* key : {"file", "dev", "name", "volume"}) {
            if (const auto source = value(disk.child("source"), key); !source.empty())
                text += fmt::format(" ({})", source);
        }
    }
    return all.empty() ? std::nullopt : std::optional(all);
}

bool has_marks_of(const Manager& manager, pugi::xml_node domain) {
    for (const auto element : domain.child("metadata").children()) {
        for (const auto attribute : element.attributes()) {
            if (!manager.xml_namespace.empty() &&
                std::string_view(attribute.value()).starts_with(manager.xml_namespace))
                return true;
        }
    }
    return !manager.sysinfo.empty() &&
           to_text(domain.child("sysinfo")).find(manager.sysinfo) != std::string::npos;
}

}  // namespace

pugi::xml_document parse(std::string_view text) {
    pugi::xml_document document;
    const auto result =
        document.load_buffer(text.data(), text.size(),
                             pugi::parse_default | pugi::parse_ws_pcdata | pugi::parse_comments);
    if (!result) {
        throw Error(code::bad_xml, fmt::format("cannot read libvirt's XML at byte {}: {}",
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
    DiskSource image{std::string(value(source, "name")), read_monitors(source)};
    if (const auto index = source.attribute("index")) image.node = index.as_uint();
    return image;
}

std::vector<Monitor> read_monitors(pugi::xml_node source) {
    std::vector<Monitor> monitors;
    for (const auto host : source.children("host"))
        monitors.push_back({std::string(value(host, "name")), std::string(value(host, "port"))});
    return monitors;
}

pugi::xml_node beside_or_inside(pugi::xml_node disk, const char* name) {
    const auto inside = disk.child("source").child(name);
    return inside.empty() ? disk.child(name) : inside;
}

Domain read_domain(std::string_view domain, Definition definition, const StoragePools& pools) {
    const auto document = parse(domain);
    const auto root = document.child("domain");
    Domain result{.uuid = root.child_value("uuid"),
                  .name = root.child_value("name"),
                  .run = root.attribute("id").as_int(-1)};
    for (const auto& manager : managers()) {
        if (!has_marks_of(manager, root)) continue;
        if (manager.name == nova) result.managed_by_nova = true;
        if (manager.name != nova) result.manager = manager.name;
    }
    add_disks(root, definition, pools, result.disks);
    result.extra.other_disks = disks_not_on_rbd(root, pools);
    return result;
}

std::vector<Disk> read_snapshot(std::string_view snapshot, const StoragePools& pools) {
    const auto document = parse(snapshot);
    std::vector<Disk> disks;
    for (const char* part : {"domain", "inactiveDomain", "disks"})
        add_disks(document.child("domainsnapshot").child(part), Definition::snapshot, pools, disks);
    return disks;
}

std::string disk_element(std::string_view domain, const std::string& target) {
    return to_text(find_disk(parse(domain).child("domain"), target));
}

std::string disk_alias(std::string_view domain, const std::string& target) {
    return std::string(
        value(find_disk(parse(domain).child("domain"), target).child("alias"), "name"));
}

std::vector<std::string> layered_disks(std::string_view domain) {
    const auto document = parse(domain);
    std::vector<std::string> targets;
    for (const auto disk : document.child("domain").child("devices").children("disk")) {
        if (!disk.child("backingStore").child("source").empty())
            targets.emplace_back(value(disk.child("target"), "dev"));
    }
    return targets;
}

std::string source_path(std::string_view disk) {
    return read_source(parse(disk).child("disk").child("source")).path;
}

}  // namespace poolshift::xml
