#include "coordinator/batch/cloud.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/model/managers.hpp"

namespace poolshift {
namespace {

bool is_of(const ImageSpec& image, std::string_view manager) {
    const auto* found = manager_of(image);
    return found != nullptr && found->name == manager;
}

/// A hard reboot or a live migration builds the guest's XML from the service's settings.
void require_same_login(const MoveRequest& request, const std::optional<Credentials>& configured,
                        const std::string& service, const char* file) {
    if (!request.credentials || request.credentials == configured) return;
    throw Error(
        code::cloud_config,
        fmt::format(
            "{} gives guests the Ceph user '{}' with the secret '{}', and would bring those back",
            service, configured.value_or(Credentials{}).user,
            configured.value_or(Credentials{}).secret_uuid),
        fmt::format("First change rbd_user and rbd_secret_uuid in its {}, and restart it.", file));
}

}  // namespace

const Drivers& CloudRecords::drivers() {
    const std::scoped_lock lock(mutex_);
    return drivers_ ? *drivers_ : drivers_.emplace(planning_.drivers());
}

const ComputeHost& CloudRecords::compute_host(const std::string& agent) {
    const auto& all = drivers().hosts;
    if (const auto found = std::ranges::find(all, agent, &ComputeHost::agent); found != all.end())
        return *found;
    throw Error(
        code::stock_driver,
        fmt::format("nova-compute on {} does not answer with this release of poolshift's driver",
                    agent));
}

/// A server may come to any host that has its disk's pool, so each of those must be ready for it.
void CloudRecords::add_nova(MoveRequest& request, const Attachment& user) {
    const auto& from = request.source.pool;
    const auto to = request.to.value_or(from);
    for (const auto& host : hosts_) {
        if (!request.reconnects() && std::ranges::any_of(host.domains, &Domain::managed_by_nova))
            compute_host(host.host);
    }
    const auto& own = compute_host(user.host->host);
    for (const auto& host : drivers().hosts) {
        if (&host != &own && host.login_to(from, from.cluster) == nullptr) continue;
        const auto* login = host.login_to(to, from.cluster);
        if (login == nullptr)
            throw Error(code::unlisted_pool,
                        fmt::format("Nova would not look for the disk in {} on {}", to_string(to),
                                    host.name));
        if (!request.reconnects() && !request.credentials) request.credentials = *login;
        require_same_login(request, *login, "nova-compute on " + host.name, "nova.conf");
    }
    if (!request.reconnects()) request.keep_parent = glance_snapshot;
    request.hand_over = {"nova", {{"server", user.domain->uuid}, {"host", own.name}}, true};
}

void CloudRecords::add_cinder(MoveRequest& request) {
    const auto backends_on = [&](const PoolSpec& pool) {
        std::vector<const CinderBackend*> found;
        for (const auto& backend : drivers().backends) {
            if (backend.pool == pool) found.push_back(&backend);
        }
        if (!found.empty()) return found;
        throw Error(
            code::stock_driver,
            fmt::format(
                "no back end of Cinder's on {} answers with this release of poolshift's driver",
                to_string(pool)));
    };
    request.hand_over = {"cinder", {}, true};
    for (const auto* backend : backends_on(request.source.pool)) {
        if (request.reconnects())
            require_same_login(request, backend->move.credentials, "Cinder's " + backend->name,
                               "cinder.conf");
    }
    if (request.reconnects()) return;
    const auto there = backends_on(request.to.value());
    if (there.size() > 1) {
        throw Error(code::cloud_config,
                    fmt::format("both {} and {} of Cinder's are on {}", there[0]->name,
                                there[1]->name, to_string(there[0]->pool)),
                    "Choose for each volume, with `poolshift retype --backend`.");
    }
    const auto& backend = *there.front();
    request.credentials = backend.move.credentials;
    request.monitors = backend.move.monitors;
    request.keep_parent = glance_snapshot;
    request.hand_over->details = {{"type", ""}, {"to", backend.name}};
}

MoveRequest CloudRecords::complete(MoveRequest request, const std::vector<Attachment>& users) {
    if (request.behind_openstack || request.behind_any() || request.hand_over) return request;
    const auto& image = request.source;
    bool of_server = false;
    for (const auto& user : users) {
        if (!user.domain->managed_by_nova) continue;
        of_server = true;
        if (!image.name.starts_with(user.domain->uuid)) {
            compute_host(user.host->host);
        } else if (!request.hand_over) {
            add_nova(request, user);
        }
    }
    if (request.hand_over) return request;
    const bool is_unused = users.empty() && !request.reconnects();
    if (of_server || (is_unused && is_of(image, cinder))) {
        add_cinder(request);
    } else if (is_unused && is_of(image, glance)) {
        request.prove = true;
    } else if (is_unused && image.name.ends_with(".deleted") &&
               is_of({{}, image.name.substr(0, image.name.rfind('.'))}, cinder)) {
        throw Error(code::same_place, "Cinder has deleted it, and keeps it only for its clones");
    }
    return request;
}

}  // namespace poolshift
