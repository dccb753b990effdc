#include "lib/hypervisor/xml/indirect.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <regex>

namespace poolshift::xml {
namespace {

/// udev's names for a mapped image are /dev/rbd/POOL[/NAMESPACE]/IMAGE[@SNAPSHOT][-partN].
std::vector<DiskSource> device(const std::string& file) {
    constexpr std::string_view folder = "/dev/rbd/";
    auto path = std::filesystem::path(file).lexically_normal().string();
    if (!path.starts_with(folder)) return {};
    path = path.substr(folder.size(), path.find('@') - folder.size());
    std::vector<DiskSource> all{{path, {}, Via::device}};
    const auto stem = path.substr(0, path.find_last_not_of("0123456789") + 1);
    if (constexpr std::string_view part = "-part"; stem != path && stem.ends_with(part))
        all.push_back({stem.substr(0, stem.size() - part.size()), {}, Via::device});
    return all;
}

std::vector<DiskSource> volume(pugi::xml_node source, const StoragePools& pools) {
    const auto text = pools ? pools(source.attribute("pool").value()) : std::nullopt;
    if (!text) return {};
    const auto document = parse(*text);
    // The state file of an active pool has the <pool> inside <poolstate>.
    const auto pool = document.select_node("/pool[@type='rbd'] | /*/pool[@type='rbd']").node();
    if (pool.empty()) return {};
    const auto home = pool.child("source");
    return {{fmt::format("{}/{}", home.child_value("name"), source.attribute("volume").value()),
             read_monitors(home), Via::storage_pool}};
}

/// QEMU takes an image as `rbd:POOL/IMAGE`, as options, as JSON, or as a device.
std::vector<DiskSource> argument(const std::string& text) {
    if (text.find("rbd") == std::string::npos) return {};
    const auto found = [&](const std::string& pattern) {
        std::smatch match;
        return std::regex_search(text, match, std::regex(pattern)) ? match.str(1) : "";
    };
    const auto option = [&](const char* key) {
        return found(fmt::format(R"re((?:^|[,."]){}(?:=|"\s?:\s?")([^,"]{{1,255}}))re", key));
    };
    auto all = device(found(R"re((/dev/rbd/[^,"]{1,800}))re"));
    if (auto path = found(R"re((?:^|[="])rbd:([^:,@"]{1,800}))re"); !path.empty())
        all.push_back({std::move(path)});
    if (const auto pool = option("pool"), image = option("image"), space = option("namespace");
        !pool.empty() && !image.empty())
        all.push_back({ImageSpec{{.name = pool, .space = space}, image}.path()});
    for (auto& source : all) source.via = source.via.value_or(Via::command_line);
    return all;
}

}  // namespace

std::vector<DiskSource> sources_in(pugi::xml_node source, const StoragePools& pools) {
    if (const auto network = read_source(source); !network.path.empty()) {
        // An old libvirt passed the name on as it was, and QEMU took `POOL/IMAGE:KEY=VALUE`.
        const auto colon = network.path.find(':');
        if (network.path.find('=', colon) == std::string::npos) return {network};
        return {network, {network.path.substr(0, colon), network.monitors, Via::command_line}};
    }
    if (!source.attribute("volume").empty()) return volume(source, pools);
    return device(source.attribute("dev").as_string(source.attribute("file").value()));
}

std::vector<Disk> other_users(pugi::xml_node domain, Definition definition) {
    std::vector<Disk> disks;
    const auto add = [&](std::string target, std::vector<DiskSource> sources, Via via) {
        if (sources.empty()) return;
        for (auto& source : sources) source.via = source.via.value_or(via);
        disks.push_back({.definition = definition,
                         .target = std::move(target),
                         .source = sources.front(),
                         .backing = {sources.begin() + 1, sources.end()}});
    };
    add("nvram", sources_in(domain.child("os").child("nvram").child("source"), {}), Via::firmware);
    for (const auto& found : domain.select_nodes("os/* | devices/memory/source/path"))
        add(found.node().name(), device(found.node().child_value()), Via::device);
    for (const auto& found :
         domain.select_nodes("*[local-name()='commandline']/*[local-name()='arg']")) {
        const auto sources = argument(found.node().attribute("value").value());
        add(fmt::format("QEMU option {}", disks.size() + 1), sources, Via::command_line);
    }
    return disks;
}

}  // namespace poolshift::xml
