#include "agents/host/agent.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "agents/host/access.hpp"
#include "agents/host/starts.hpp"
#include "poolshift/cutover/claim.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift::agent {
namespace {

constexpr auto epoch_file = "epoch";

}  // namespace

Agent::Agent(const Host& host, const Spawn& spawn)
    : host_(host),
      guard_(host.folder),
      cutovers_(host, spawn, [this](const CutoverRecord& record) { follow_in_guard(record); }) {
    for (const auto& [name, content] : host.folder.read(epoch_file))
        seen_ = saved_ = decode<SeenEpoch>(content);
}

void Agent::recover() { cutovers_.recover(); }

void Agent::follow_in_guard(const CutoverRecord& record) {
    for (const auto& disk : record.disks) {
        std::optional entries = guard_entries(disk.request);
        // The agent restores this guest itself, and a shared image has no claim to ask.
        if (record.phase == Phase::restarting && disk.request.terms.shared) entries->clear();
        if (record.phase == Phase::ended) entries.reset();
        guard_.follow(disk.request, std::move(entries));
    }
}

CutoverStatus Agent::cut_over(const CutoverRequest& request, Millis longest_wait) {
    return cutovers_.submit(request, longest_wait);
}

void Agent::on_start(const StartRequest& request,
                     const std::function<void(const StartReply&)>& reply) {
    const auto source = guard_.source_of(request.entry.move);
    std::optional<RepointRequest> afterwards;
    std::vector<CutoverRequest> own;
    for (const auto& record : cutovers_.holding()) {
        // libvirt can lose a guest that runs, and then lets it be started a second time.
        if (record.domain() == request.domain && record.qemu && host_.still_runs(*record.qemu))
            return reply({false, "The guest's last QEMU is still there."});
        for (const auto& disk : record.disks) own.push_back(disk.request);
    }
    try {
        reply(source ? admit_start(host_, request, *source, own, afterwards) : StartReply{});
    } catch (const Error& error) {
        reply({false, fmt::format("The cutover cannot be ended: {}. {}", error.what(),
                                  error.problem().remedy)});
    }
    if (!afterwards) return;
    repoint(*afterwards);
    // libvirt autostarts a guest only once, and the start that was refused may have been that one.
    host_.hypervisor.autostart(request.domain);
}

std::vector<Agent::HeldDisk> Agent::held_disks() {
    std::vector<HeldDisk> held;
    for (const auto& record : cutovers_.holding()) {
        for (const auto& disk : record.disks)
            held.push_back({disk.request.move, record.domain(), record.suspended_at});
    }
    return held;
}

bool Agent::needs_level_3() {
    return std::ranges::any_of(cutovers_.holding(), [](const CutoverRecord& record) {
        return std::ranges::any_of(
            record.disks, [](const DiskRecord& disk) { return disk.request.terms.tombstone; });
    });
}

void Agent::accept_epoch(Epoch epoch) {
    const std::scoped_lock lock(epoch_mutex_);
    if (epoch < seen_.epoch) {
        throw Error(code::stale_epoch,
                    fmt::format("the request is from leadership {}, and this agent has seen {}",
                                epoch, seen_.epoch));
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

void Agent::take_reply(const HeartbeatReply& reply) {
    accept_epoch(reply.epoch);
    {
        const std::scoped_lock lock(epoch_mutex_);
        seen_.revoked = reply.revoked;
    }
    accept_epoch(reply.epoch);
    cutovers_.prune(reply.cutovers);
    if (reply.guard) guard_.accept(*reply.guard, reply.guard_revision);
}

std::vector<Revocation> Agent::revoked() const {
    const std::scoped_lock lock(epoch_mutex_);
    return seen_.revoked;
}

void Agent::refresh_guard() { guard_.refresh(); }

void Agent::stop(Millis longest_wait) { cutovers_.stop(longest_wait); }

std::vector<Domain> Agent::inventory(const InventoryRequest& request) const {
    auto domains = host_.hypervisor.domains();
    keep_users_of(request.paths, domains);
    return domains;
}

void Agent::check_access(const AccessRequest& request) const {
    require_access(host_.hypervisor, *host_.open_storage({}), request);
}

HostHealth Agent::health() const {
    HostHealth health{host_.hypervisor.libvirt_version()};
    const auto clusters = host_.open_storage({})->clusters();
    for (const auto& domain : host_.hypervisor.domains()) {
        for (const auto& disk : domain.disks) {
            const auto cluster = cluster_of(disk.source.monitors, clusters);
            if (!cluster || disk.source.path.empty() || disk.source.via) continue;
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
