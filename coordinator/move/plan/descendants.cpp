#include "coordinator/move/plan/descendants.hpp"

#include <algorithm>

#include "coordinator/move/plan/checks.hpp"

namespace poolshift {

InventoryRequest readers_of(const ImageSpec& clone, const std::vector<Descendant>& descendants) {
    InventoryRequest request{{clone.path()}};
    for (const auto& one : descendants) request.paths.push_back(one.name.path());
    return request;
}

bool has_guest(const Descendant& descendant, const std::vector<HostReport>& hosts,
               const ClusterMap& clusters) {
    return std::ranges::any_of(attachments_of(descendant.name, hosts, clusters), &Attachment::live);
}

bool any_is_open(const std::vector<Descendant>& descendants, const std::vector<HostReport>& hosts,
                 const ClusterMap& clusters) {
    return std::ranges::any_of(descendants, [&](const Descendant& one) {
        return !one.watchers.empty() || has_guest(one, hosts, clusters);
    });
}

void require_access_to_follow(const ImageSpec& clone, const std::vector<Descendant>& descendants,
                              const std::vector<HostReport>& reports,
                              const std::vector<PoolSpec>& ancestors, PoolReader& storage,
                              Inspection& hosts) {
    const auto require = [&](const ImageSpec& image) {
        check_guests_access({image}, {.pools = {image.pool}, .certain = true}, ancestors,
                            {.attachments = attachments_of(image, reports, storage.clusters())},
                            hosts);
    };
    require(clone);
    for (const auto& one : descendants) require(one.name);
}

}  // namespace poolshift
