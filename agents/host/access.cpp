#include "agents/host/access.hpp"

#include <fmt/core.h>

#include "poolshift/model/storage/storage.hpp"

namespace poolshift::agent {

void require_access(Hypervisor& hypervisor, Storage& storage, const AccessRequest& request) {
    if (request.pools.empty()) {
        for (const auto& [cluster, monitors] : storage.clusters()) storage.self(cluster);
    }
    const auto require = [&](const std::optional<CephLogin>& login, const std::string& who) {
        const auto* remedy =
            login && !login->user.empty()
                ? "Extend that user's capabilities, or give the guest another user and secret."
                : "Run `ceph auth caps` with every pool, for the `user` in the agent's "
                  "poolshift.toml.";
        for (const auto& pool : request.pools) {
            if (storage.may_write(pool, login)) continue;
            throw Error(code::no_access,
                        fmt::format("{} may not write to {}", who, to_string(pool)), remedy);
        }
        if (const auto& pool = request.parent; pool && !storage.may_read(*pool, login)) {
            throw Error(code::no_access,
                        fmt::format("{} may not read {}, which has the clone's parent", who,
                                    to_string(*pool)),
                        remedy);
        }
    };
    require(std::nullopt, "the agent's Ceph user");
    // A private secret cannot be tried here. If it is wrong, the cutover backs out.
    const auto& user = request.credentials.user;
    const auto secret = user.empty() ? std::nullopt : hypervisor.secret(request.credentials);
    const auto monitors = request.monitors.value_or(std::vector<Monitor>());
    if (!secret && request.certain.value_or(false))
        throw Error(code::no_access,
                    "the guest's key is private, or not in a libvirt secret, and cannot be tried");
    const auto guest = secret ? CephLogin{user, *secret} : CephLogin{};
    const auto require_key = [&] {
        if (secret) require(guest, "the guest's Ceph user " + user);
    };
    if (monitors.empty()) return require_key();
    try {
        require(CephLogin{guest.user, guest.secret, monitors},
                "a client of " + to_string(monitors));
    } catch (const Error&) {
        // On the older protocol, a wrong key looks like a dead monitor.
        require_key();
        throw;
    }
}

}  // namespace poolshift::agent
