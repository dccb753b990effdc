#include "poolshift/ceph/own_connections.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "poolshift/model/storage/storage.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/log.hpp"
#include "rados.hpp"

namespace poolshift::ceph {
namespace {

/// For requests that were on their way when the connection closed. Linux goes on sending a dead
/// process's data for minutes.
constexpr Millis grace = std::chrono::minutes(5);
constexpr Millis shortest_interval = std::chrono::seconds(15);
constexpr Millis longest_interval = std::chrono::hours(1);
constexpr std::size_t most_noted = 10'000;

}  // namespace

OwnConnections::OwnConnections(const DaemonConfig& daemon)
    : file_(daemon.state_dir / fmt::format("connections-{}.txt", daemon.listen)) {
    std::ifstream lines(file_);
    Millis::rep opened = 0;
    for (CephClient client;
         lines >> opened >> client.address >> std::ws && std::getline(lines, client.cluster);)
        noted_.push_back({client, Time(Millis(opened))});
}

std::string OwnConnections::line_of(const Noted& noted) {
    return fmt::format("{} {} {}\n", noted.opened.time_since_epoch().count(), noted.client.address,
                       noted.client.cluster);
}

std::unique_ptr<Storage> OwnConnections::open_storage(Clusters clusters, OnConnect on_connect) {
    const auto closed = std::bind_front(&OwnConnections::is_closed, this);
    if (!on_connect) return ceph::open_storage(std::move(clusters), {}, closed);
    // The storage keeps this function until after it has closed its connections.
    const auto kept = std::make_shared<OnConnect>(std::move(on_connect));
    return ceph::open_storage(
        std::move(clusters),
        [this, kept](const CephClient& client) {
            note(client, kept);
            (*kept)(client);
        },
        closed);
}

void OwnConnections::note_closed(const std::vector<CephClient>& clients) {
    for (const auto& client : clients) note(client, {});
}

void OwnConnections::note(const CephClient& client, std::weak_ptr<void> in_use) {
    const std::scoped_lock lock(mutex_);
    // A rescuer may have taken one of this daemon's own for QEMU's.
    if (std::ranges::count(noted_, client, &Noted::client) > 0) return;
    noted_.push_back({client, real_clock().now(), std::move(in_use)});
    try {
        append_to_file(file_, line_of(noted_.back()));
    } catch (const Error& error) {
        // If this line is lost, an entry only takes longer to expire.
        log::warning("blocklist", error.what());
    }
}

bool OwnConnections::is_closed(const CephClient& client) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(noted_, client, &Noted::client);
    return found != noted_.end() && found->in_use.expired();
}

std::map<std::string, std::vector<std::string>> OwnConnections::closed_by_cluster(Time now) {
    const std::scoped_lock lock(mutex_);
    for (auto& noted : noted_) {
        if (!noted.closed && noted.in_use.expired()) noted.closed = last_closed_ = now;
    }
    if (now - looked_ < std::clamp((now - last_closed_) / 4, shortest_interval, longest_interval))
        return {};
    looked_ = now;

    auto left = noted_.size();
    const auto is_spent = [&](const Noted& noted) {
        return (left-- > most_noted || now - noted.opened > blocklist_time) && noted.closed;
    };
    if (std::erase_if(noted_, is_spent) > 0) {
        std::string lines;
        for (const auto& noted : noted_) lines += line_of(noted);
        write_file(file_, lines);
    }
    std::map<std::string, std::vector<std::string>> closed;
    for (const auto& noted : noted_) {
        if (now - noted.closed.value_or(now) > grace)
            closed[noted.client.cluster].push_back(noted.client.address);
    }
    return closed;
}

void OwnConnections::lift_blocklistings(const Clusters& clusters) {
    for (const auto& [name, addresses] : closed_by_cluster(real_clock().now())) {
        if (!clusters.contains(name)) continue;
        try {
            const Cluster cluster(name, clusters.at(name));
            const auto listed = cluster.blocklisted();
            for (const auto& address : addresses) {
                if (listed.contains(address)) cluster.unblocklist(address);
            }
        } catch (const Error& error) {
            if (error.code() != code::no_access) {
                log::warning("blocklist", error.what());
            } else if (!std::exchange(warned_, true)) {
                log::info("blocklist",
                          "this Ceph user may not remove its own entries, so they are left to "
                          "expire; docs/security.md has the capability");
            }
        }
    }
}

}  // namespace poolshift::ceph
