#include <rbd/librbd.h>

#include <nlohmann/json.hpp>
#include <regex>

#include "poolshift/ceph/ceph.hpp"
#include "rados.hpp"

namespace poolshift::ceph {

Release librbd_release() {
    int major = 0;
    int minor = 0;
    int patch = 0;
    rbd_version(&major, &minor, &patch);
    return release(Release(major), Release(minor), Release(patch));
}

std::vector<Release> cluster_releases(const Clusters& clusters, const std::string& name) {
    const auto report =
        nlohmann::json::parse(Cluster(name, config_of(clusters, name))
                                  .command(R"({"prefix":"versions","format":"json"})"));
    const std::regex numbers(R"(version (\d{1,3})\.(\d{1,3})\.(\d{1,3}))");
    std::set<Release> all;
    for (const char* daemon : {"mon", "osd"}) {
        const auto counts = report.value(daemon, nlohmann::json::object());
        for (const auto& entry : counts.items()) {
            if (std::smatch found; std::regex_search(entry.key(), found, numbers))
                all.insert(
                    release(std::stoul(found[1]), std::stoul(found[2]), std::stoul(found[3])));
        }
    }
    return {all.begin(), all.end()};
}

}  // namespace poolshift::ceph
