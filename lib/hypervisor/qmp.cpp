#include "lib/hypervisor/qmp.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <nlohmann/json.hpp>

#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::qmp {
namespace {

using Json = nlohmann::json;

/// Returns null if QEMU refused the command.
Json execute(const Send& send, const char* command, const Json& arguments = Json::object()) {
    return Json::parse(send(Json{{"execute", command}, {"arguments", arguments}}.dump()))
        .value("return", Json());
}

/// QEMU names a node's file by the options that would open it: json:{"file": {"pool": ...}}.
DiskSource source_of(const std::string& file) {
    constexpr std::string_view prefix = "json:";
    if (!file.starts_with(prefix)) return {};
    const Json options = Json::parse(file.substr(prefix.size()));
    const Json* node = &options;
    while (node->contains("file")) node = &node->at("file");
    if (!node->contains("pool")) return {};
    DiskSource source{ImageSpec{{.name = node->at("pool"), .space = node->value("namespace", "")},
                                node->at("image")}
                          .path()};
    for (int index = 0; node->contains(fmt::format("server.{}.host", index)); ++index) {
        const auto port = node->value(fmt::format("server.{}.port", index), "");
        source.monitors.push_back(
            {node->at(fmt::format("server.{}.host", index)), port == "0" ? "" : port});
    }
    return source;
}

Json device_in(const Json& devices, const std::string& alias) {
    for (const auto& device : devices) {
        const auto path = device.value("qdev", "");
        if (path == alias || path.starts_with("/machine/peripheral/" + alias + "/")) return device;
    }
    throw Error(code::libvirt_error, "QEMU lists no disk called " + alias);
}

/// libvirt calls an image's node libvirt-NUMBER-storage. It lies below any format and filter.
std::optional<unsigned> node_below(const Json& statistics) {
    const Json* node = &statistics;
    while (node->contains("parent")) node = &node->at("parent");
    const auto parts = split(node->value("node-name", ""), "-");
    if (parts.size() != 3 || parts[2] != "storage") return std::nullopt;
    return unsigned(parse_count("a node's number", parts[1], 0, UINT_MAX));
}

}  // namespace

DiskSource top_image(const Send& send, const std::string& alias) {
    auto top = source_of(device_in(execute(send, "query-block"), alias).at("inserted").at("file"));
    top.node = node_below(device_in(execute(send, "query-blockstats"), alias));
    return top;
}

/// libvirt calls a job KIND-TARGET-NODE. Only the kinds of job that poolshift starts are ended.
void end_forgotten_jobs(const Send& send, const std::string& target,
                        const std::function<bool()>& libvirt_has_job) {
    constexpr int tries = 100;
    for (int tried = 0; tried < tries; ++tried) {
        const auto jobs = execute(send, "query-jobs");
        // libvirt is asked after QEMU, since someone may just have started a job.
        if (libvirt_has_job()) return;
        bool any = false;
        for (const auto& job : jobs) {
            const std::string id = job.at("id");
            if (!id.starts_with("copy-" + target + "-") &&
                !id.starts_with("commit-" + target + "-"))
                continue;
            execute(send, job.at("status") == "concluded" ? "job-dismiss" : "job-cancel",
                    {{"id", id}});
            any = true;
        }
        if (!any) return;
        real_clock().sleep(Millis(10));
    }
}

void close_unused_images(const Send& send, const std::vector<std::string>& paths) {
    std::vector<std::string> nodes;
    for (const auto& node : execute(send, "query-named-block-nodes", {{"flat", true}})) {
        if (std::ranges::count(paths, source_of(node.at("file")).path) > 0)
            nodes.push_back(node.at("node-name"));
    }
    // QEMU can delete a node only after the nodes above it.
    for (std::size_t before = nodes.size() + 1; nodes.size() < before;) {
        before = nodes.size();
        std::erase_if(nodes, [&](const std::string& node) {
            if (execute(send, "blockdev-del", {{"node-name", node}}).is_null()) return false;
            // libvirt will use these names again.
            for (const char* secret : {"-auth-secret0", "-encryption-secret0"})
                execute(send, "object-del", {{"id", node + secret}});
            return true;
        });
    }
}

}  // namespace poolshift::qmp
