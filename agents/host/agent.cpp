#include "agents/host/agent.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/model/codec.hpp"

namespace poolshift::agent {
namespace {

constexpr auto epoch_file = "epoch";

}  // namespace

Agent::Agent(const Host& host, Spawn spawn)
    : host_(host),
      guard_(host.folder),
      throttles_(host),
      cutovers_(host, std::move(spawn),
                [this](const CutoverRecord& record) { guard_.follow(record); }) {
    for (const auto& [name, content] : host.folder.read(epoch_file)) {
        seen_ = saved_ = decode<SeenEpoch>(content);
    }
}

void Agent::obey(Epoch epoch) {
    const std::scoped_lock lock(epoch_mutex_);
    if (epoch < seen_.epoch) {
        throw Error(code::stale_epoch,
                    fmt::format("the request is from leadership {}, and this agent has seen {}",
                                epoch, seen_.epoch),
                    "Ask the leader.");
    }
    seen_.epoch = epoch;
    if (saved_ == seen_) return;
    try {
        host_.folder.write(epoch_file, encode(seen_));
        saved_ = seen_;
    } catch (const Error& error) {
        // A full disk must not hide this host's attachments from the new leader.
        log::warning("agent", error.what());
    }
}

void Agent::hear(const HeartbeatReply& reply) {
    obey(reply.epoch);
    {
        const std::scoped_lock lock(epoch_mutex_);
        seen_.revoked = reply.revoked;
    }
    obey(reply.epoch);
    throttles_.renew(reply.throttles);
    cutovers_.prune(reply.cutovers);
    if (reply.guard) guard_.accept(*reply.guard, reply.guard_revision);
}

std::vector<Revocation> Agent::revoked() const {
    const std::scoped_lock lock(epoch_mutex_);
    return seen_.revoked;
}

void Agent::tidy() {
    throttles_.lift_expired();
    guard_.refresh();
}

void Agent::stop(Millis longest_wait) {
    cutovers_.stop(longest_wait);
    throttles_.lift_all();
}

std::vector<Domain> Agent::inventory(const InventoryRequest& request) const {
    auto domains = host_.hypervisor.domains();
    if (request.paths.empty()) return domains;
    std::erase_if(domains, [&](const Domain& domain) {
        return std::ranges::none_of(domain.disks, [&](const Disk& disk) {
            const auto sources = disk.all_sources();
            return std::ranges::find_first_of(sources, request.paths, {}, &DiskSource::path) !=
                   sources.end();
        });
    });
    return domains;
}

void Agent::check_access(const AccessRequest& request) const {
    const auto storage = host_.open_storage({});
    const auto require = [&](const std::optional<CephKey>& key, const std::string& who) {
        for (const auto& pool : request.pools) {
            if (storage->may_write(pool, key)) continue;
            throw Error(code::no_access,
                        fmt::format("{} may not write to {}", who, to_string(pool)),
                        "Extend that user's capabilities, or name another user and secret in a "
                        "volume type.");
        }
    };
    require(std::nullopt, "the agent's Ceph user");
    if (request.credentials.user.empty()) return;
    // A private secret cannot be tried here. If it is wrong, the cutover backs out.
    if (const auto secret = host_.hypervisor.secret(request.credentials)) {
        require(CephKey{request.credentials.user, *secret},
                "the guest's Ceph user " + request.credentials.user);
    }
}

HostHealth Agent::health() const {
    HostHealth health{host_.hypervisor.libvirt_version()};
    const auto clusters = host_.open_storage({})->clusters();
    for (const auto& domain : host_.hypervisor.domains()) {
        for (const auto& disk : domain.disks) {
            const auto cluster = cluster_of(disk.source.monitors, clusters);
            if (!cluster || disk.source.path.empty()) continue;
            const AccessRequest use{
                disk.credentials.value_or(Credentials{}),
                {{*cluster, disk.source.path.substr(0, disk.source.path.find('/'))}}};
            if (std::ranges::count(health.uses, use) == 0) health.uses.push_back(use);
        }
    }
    return health;
}

void Agent::repoint(const RepointRequest& request) const {
    host_.hypervisor.repoint(request.domain, request.relocation);
}

}  // namespace poolshift::agent
