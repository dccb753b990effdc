#include <algorithm>

#include "lib/hypervisor/xml/document.hpp"
#include "poolshift/hypervisor/disk_xml.hpp"

namespace poolshift::xml {
namespace {

void set(pugi::xml_node node, const char* name, const std::string& value) {
    auto attribute = node.attribute(name);
    (attribute.empty() ? node.append_attribute(name) : attribute).set_value(value.c_str());
}

void remove_all(pugi::xml_node node, const char* name) {
    while (node.remove_child(name)) {
    }
}

pugi::xml_node child_or_new(pugi::xml_node node, const char* name) {
    const auto child = node.child(name);
    return child.empty() ? node.append_child(name) : child;
}

void point_at(pugi::xml_node disk, const Location& to, bool same_cluster) {
    auto source = disk.child("source");
    set(source, "name", to.image.path());
    if (!to.monitors.empty()) {
        remove_all(source, "host");
        // A <config> would name the old cluster's ceph.conf.
        if (!same_cluster) remove_all(source, "config");
        for (const auto& monitor : to.monitors) {
            auto host = source.append_child("host");
            set(host, "name", monitor.host);
            if (!monitor.port.empty()) set(host, "port", monitor.port);
        }
    }
    if (to.credentials) {
        auto auth = beside_or_inside(disk, "auth");
        if (auth.empty()) auth = source.append_child("auth");
        auth.remove_children();
        set(auth, "username", to.credentials->user);
        auto secret = auth.append_child("secret");
        set(secret, "type", "ceph");
        const bool by_uuid = !to.credentials->secret_uuid.empty();
        set(secret, by_uuid ? "uuid" : "usage",
            by_uuid ? to.credentials->secret_uuid : to.credentials->secret_usage);
    }
}

/// A new image inherits nothing from the disk: neither monitors, nor auth, nor encryption. Without
/// the <encryption>, a block copy would write plaintext.
void add_source_like(pugi::xml_node to, pugi::xml_node disk, const char* format) {
    set(to, "type", "network");
    set(to.append_child("driver"), "type", format);
    auto source = to.append_copy(disk.child("source"));
    source.remove_attribute("index");
    for (const char* name : {"auth", "encryption"}) {
        if (source.child(name).empty()) source.append_copy(disk.child(name));
    }
}

/// `layer` is a <disk> or a <backingStore>. Only a raw disk is given an overlay.
void take_out_overlay(pugi::xml_node layer) {
    const bool top = std::string_view(layer.name()) == "disk";
    set(child_or_new(layer, top ? "driver" : "format"), "type", "raw");
    if (const auto below = layer.child("backingStore").child("source")) {
        // The overlay may lie in another cluster.
        remove_all(layer, "auth");
        remove_all(layer, "source");
        layer.append_copy(below);
    }
    remove_all(layer, "backingStore");
    // An empty <backingStore> says that the chain ends here.
    if (!top) layer.append_child("backingStore");
}

}  // namespace

std::optional<std::string> relocate(std::string_view domain, const Relocation& relocation) {
    const auto document = parse(domain);
    bool changed = false;
    for (const auto& disk : document.select_nodes("//devices/disk")) {
        for (auto layer = disk.node(); !layer.empty(); layer = layer.child("backingStore")) {
            if (!names_image(read_source(layer.child("source")), relocation.from,
                             relocation.clusters))
                continue;
            const bool overlay = MoveNames::is_overlay(relocation.from.name);
            if (overlay) take_out_overlay(layer);
            // The image below an overlay may be in another cluster than the overlay.
            point_at(layer, relocation.to,
                     !overlay && relocation.from.pool.cluster == relocation.to.image.pool.cluster);
            changed = true;
        }
    }
    return changed ? std::optional(to_text(document)) : std::nullopt;
}

std::optional<std::string> restore_source(std::string_view domain, std::string_view original,
                                          const std::vector<std::string>& paths) {
    if (original.empty()) return std::nullopt;
    const auto saved = parse(original);
    const auto wanted = saved.child("disk");
    const auto document = parse(domain);
    auto disk =
        find_disk(document.child("domain"), wanted.child("target").attribute("dev").value());
    const auto path = read_source(disk.child("source")).path;
    const bool ours =
        std::ranges::count(paths, path) > 0 || MoveNames::move_of(path.substr(path.rfind('/') + 1));
    if (!ours || to_text(disk) == to_text(wanted)) return std::nullopt;

    set(disk, "type", wanted.attribute("type").value());
    auto driver = child_or_new(disk, "driver");
    driver.remove_attribute("type");
    driver.append_copy(wanted.child("driver").attribute("type"));
    for (const char* name : {"auth", "source", "encryption", "backingStore"}) {
        remove_all(disk, name);
        disk.append_copy(wanted.child(name)).remove_attribute("index");
    }
    return to_text(document);
}

std::optional<std::string> without_ended_mirrors(std::string_view status, const std::string& uuid) {
    const auto document = parse(status);
    const auto domain = document.child("domstatus").child("domain");
    if (domain.child_value("uuid") != uuid) return std::nullopt;
    bool changed = false;
    for (auto disk : domain.child("devices").children("disk")) {
        if (disk.remove_child(disk.find_child_by_attribute("mirror", "job", ""))) changed = true;
    }
    return changed ? std::optional(to_text(document)) : std::nullopt;
}

std::string overlay_snapshot(std::string_view domain, const std::vector<NewOverlay>& overlays) {
    const auto document = parse(domain);
    pugi::xml_document snapshot;
    auto disks = snapshot.append_child("domainsnapshot").append_child("disks");
    for (const auto disk : document.child("domain").child("devices").children("disk")) {
        const std::string name = disk.child("target").attribute("dev").value();
        auto entry = disks.append_child("disk");
        set(entry, "name", name);
        const auto overlay = std::ranges::find(overlays, name, &NewOverlay::target);
        set(entry, "snapshot", overlay == overlays.end() ? "no" : "external");
        if (overlay == overlays.end()) continue;
        add_source_like(entry, disk, "qcow2");
        point_at(entry, overlay->location, overlay->same_cluster);
    }
    return to_text(snapshot);
}

std::string copy_destination(std::string_view disk, const Location& to, bool same_cluster) {
    pugi::xml_document document;
    auto destination = document.append_child("disk");
    const auto original = parse(disk);
    add_source_like(destination, original.child("disk"),
                    original.child("disk").child("driver").attribute("type").as_string("raw"));
    point_at(destination, to, same_cluster);
    // An empty <backingStore> keeps libvirt from giving the destination the source's chain.
    destination.append_child("backingStore");
    return to_text(document);
}

}  // namespace poolshift::xml
