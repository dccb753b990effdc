#include "coordinator/move/plan/owners.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/model/managers.hpp"

namespace poolshift {
namespace {

constexpr auto retype =
    "Run `poolshift retype VOLUME-ID --type CINDER-TYPE`, with OpenStack's OS_* variables set.";
constexpr auto behind_nova =
    "Reconnect it in a batch, as `poolshift reconnect` does, or give --behind-openstack and change "
    "Nova's records yourself.";

/// A hand-over does not cover a server that attached the volume after its move began detached.
bool is_handed_over(const MoveRequest& request, const std::string& server) {
    return request.asks_first() ||
           (request.hand_over && request.hand_over->details.contains("server") &&
            request.hand_over->details.at("server") == server);
}

}  // namespace

bool keeps_its_address(const MoveRequest& request, const ImageSpec& destination) {
    // A volume type may bring credentials, which would change the guest's XML.
    return destination == request.source && request.type.empty() && !request.credentials;
}

std::optional<Problem> manager_obstacle(const Attachment& attachment, const MoveRequest& request) {
    const auto& domain = *attachment.domain;
    const auto* manager = manager_of(domain);
    if (manager == nullptr || request.behind_any()) return std::nullopt;
    if (request.behind_openstack && manager->name == nova) return std::nullopt;
    if (manager->name != nova) {
        return Problem{
            code::managed_domain,
            fmt::format("{} belongs to {}, which would not know of the move", to_string(attachment),
                        manager->name),
            fmt::format("{} Move the disk through {}, or give --behind-manager and change that "
                        "record yourself.",
                        manager->needs, manager->name)};
    }
    if (is_handed_over(request, domain.uuid)) return std::nullopt;
    return Problem{
        code::nova_domain,
        fmt::format("{} belongs to Nova, which would not know of the move", to_string(attachment)),
        request.reconnects() && !request.vacates() ? behind_nova
        : request.source.name.starts_with(domain.uuid)
            ? "It is an ephemeral disk. Run `poolshift move --server " + domain.uuid +
                  " --to POOL`."
            : retype};
}

std::optional<Problem> unasked_server(const MoveRequest& request,
                                      const std::vector<Attachment>& attachments,
                                      const std::set<std::string>& parties) {
    if (!request.asks_first()) return std::nullopt;
    for (const auto& attachment : attachments) {
        const auto& domain = *attachment.domain;
        if (!domain.managed_by_nova || parties.contains("server:" + domain.uuid)) continue;
        return Problem{
            code::nova_domain,
            fmt::format("{} belongs to the Nova server {}, which is no party to the move",
                        to_string(attachment), domain.uuid),
            "Cinder may have lost its attachment. Run `poolshift verify`, logged in to OpenStack."};
    }
    return std::nullopt;
}

void refuse_cinder_volume(const MoveRequest& request, const std::vector<PoolSpec>& cinders_pools) {
    const auto& source = request.source;
    if (request.hand_over || request.behind_openstack || request.behind_any() ||
        std::ranges::count(cinders_pools, source.pool) == 0 || !source.name.starts_with("volume-"))
        return;
    throw Error(code::cinder_volume,
                to_string(source) + " belongs to Cinder, which would not know of the move", retype);
}

void refuse_managed_image(const MoveRequest& request, const std::vector<Attachment>& attachments) {
    const auto* manager = manager_of(request.source);
    const auto is_unmanaged = [](const Attachment& one) {
        return manager_of(*one.domain) == nullptr;
    };
    if (manager == nullptr || request.hand_over || request.behind_any() ||
        (request.behind_openstack && manager->of_openstack) ||
        std::ranges::any_of(attachments, is_unmanaged))
        return;
    throw Error(code::managed_image,
                fmt::format("the name of {} suggests {}, which would not know of the move",
                            to_string(request.source), manager->name),
                fmt::format("{} Move the image through {}{}, or give --behind-manager and change "
                            "that record yourself.",
                            manager->needs, manager->name,
                            manager->name == cinder ? " with `poolshift retype VOLUME-ID`" : ""));
}

std::optional<std::string> manager_warning(const MoveRequest& request,
                                           const std::vector<Attachment>& attachments) {
    if (request.hand_over) return std::nullopt;
    for (const auto& attachment : attachments) {
        if (const auto* manager = manager_of(*attachment.domain)) {
            return fmt::format("{} belongs to {}, whose record the move does not change. {}",
                               attachment.domain->name, manager->name, manager->needs);
        }
    }
    const auto* manager = manager_of(request.source);
    if (manager == nullptr) return std::nullopt;
    return fmt::format("the name of {} suggests {}, whose record the move does not change. {}",
                       to_string(request.source), manager->name, manager->needs);
}

}  // namespace poolshift
