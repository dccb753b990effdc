#include "coordinator/move/plan/checks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

Error on_host(const std::string& host, const Problem& problem) {
    return {{problem.code}, fmt::format("on {}, {}", host, problem.message), problem.remedy};
}

}  // namespace

std::pair<ImageRef, ImageInfo> find_source(const ImageSpec& name, ImageReader& storage,
                                           const RetiredIndex& retired) {
    require_pool(storage, name.pool);
    if (const auto flaw = storage.unfit_to_move(name)) throw Error(*flaw);
    const auto source = storage.find(name);
    if (const auto image = source ? storage.inspect(*source) : std::nullopt; source && image) {
        if (const auto obstacle = image_obstacle(name, *image)) throw Error(*obstacle);
        return {*source, *image};
    }
    const auto text = to_string(name);
    if (source) throw Error(code::unreadable_image, text + " cannot be opened");
    if (const auto old = retired.find(name)) {
        throw Error(
            code::no_such_image,
            fmt::format("there is no image {}: it was {}", text, retired.whereabouts(*old)),
            fmt::format("It was moved to {}.", to_string(retired.latest(*old).location.image)));
    }
    throw Error(code::no_such_image, "there is no image " + text,
                fmt::format("See `rbd ls {}`.", shell_word(name.pool.name)));
}

void note_delay(Route& route, const Placement& placement, ImageReader& storage) {
    if (!placement.delay) return;
    const auto& delay = *placement.delay;
    const auto guests = std::max<std::size_t>(placement.readers.size(), placement.guest ? 1 : 0);
    const bool passing = delay.code == code::guest_migrating ||
                         delay.code == code::host_unreachable ||
                         (delay.code == code::unaccounted_watcher &&
                          storage.live_watchers(route.source).size() <= guests);
    if (!passing) throw Error(delay);
    auto& notes = route.plan.notes;
    if (delay.code == code::host_unreachable)
        notes.push_back("It waits, since " + delay.message + ".");
    if (delay.code == code::unaccounted_watcher) {
        notes.emplace_back(
            "A watcher does not answer. The move waits the 30 s in which a dead client's watch "
            "lapses.");
    }
}

void check_guests_access(const Location& destination, AccessRequest wanted,
                         const std::vector<PoolSpec>& ancestors, const Placement& placement,
                         Inspection& hosts) {
    std::vector<std::pair<std::string, AccessRequest>> asked;
    for (const auto& [host, domain, disk] : placement.attachments) {
        wanted.credentials =
            destination.credentials.value_or(disk->credentials.value_or(Credentials{}));
        if (placement.reconnects)
            wanted.monitors =
                destination.monitors.empty() ? disk->source.monitors : destination.monitors;
        if (std::ranges::count(asked, std::pair(host->host, wanted)) > 0) continue;
        asked.emplace_back(host->host, wanted);
        try {
            if (ancestors.empty()) hosts.check_access(host->host, wanted);
            for (const auto& pool : ancestors) {
                auto with_parent = wanted;
                with_parent.parent = pool;
                hosts.check_access(host->host, with_parent);
            }
        } catch (const Error& error) {
            auto problem = error.problem();
            // Only a move to another cluster has monitors and no credentials.
            if (problem.code == code::no_access && !placement.reconnects &&
                !destination.credentials && !destination.monitors.empty() && disk->credentials) {
                problem.message += ", and the disk's secret is that of its present cluster";
                problem.remedy = fmt::format(
                    "Set guest_user and guest_secret_uuid under [clusters.{}] on the coordinators, "
                    "and define that secret on every host.",
                    destination.image.pool.cluster);
            }
            throw on_host(host->host, problem);
        }
    }
}

void require_monitors_of(const std::string& cluster, const std::vector<Monitor>& monitors,
                         PoolReader& storage) {
    if (cluster_of(monitors, storage.clusters()) == cluster) return;
    throw Error(code::unknown_cluster,
                fmt::format("those monitors are not known as the cluster '{}'", cluster),
                "List them under `monitors` of their cluster in poolshift.toml.");
}

void check_releases(const Placement& placement, Inspection& hosts) {
    for (const auto& attachment : placement.attachments) {
        const auto& host = attachment.host->host;
        const auto stack = attachment.live() ? hosts.stack(host) : std::nullopt;
        if (const auto hazard = stack ? block_copy_hazard(*stack) : std::nullopt)
            throw on_host(host, *hazard);
    }
}

std::set<std::string> changes_of(const Location& destination, const Placement& placement) {
    std::set<std::string> all;
    for (const auto& attachment : placement.attachments) {
        for (auto& change : destination.changes_in(*attachment.disk)) all.insert(std::move(change));
    }
    return all;
}

void describe_guests(Route& route, const Placement& placement) {
    auto& plan = route.plan;
    plan.method = placement.method;
    plan.reason = placement.reason;
    for (const auto& change : changes_of(route.destination, placement))
        plan.notes.push_back(fmt::format("It changes {}.", change));
    if (!placement.guest) return;
    plan.host = placement.guest->host->host;
    plan.domain = placement.guest->domain->name;
    plan.shortest_pause_ms = shortest_pause;
    if (placement.guest->disk->extra.detects_zeroes) {
        plan.notes.emplace_back(
            "With libvirt before 11.10, detect_zeroes has no effect from the switch until the "
            "guest's next start.");
    }
}

std::vector<VolumeUser> guests_of(const Placement& placement,
                                  const std::vector<HostReport>& hosts) {
    std::vector<VolumeUser> guests;
    // A domain's disks are listed together, so only the last entry can be a duplicate.
    const auto add = [&](const VolumeUser& guest) {
        if (!guests.empty() && std::tie(guests.back().domain, guests.back().host) ==
                                   std::tie(guest.domain, guest.host))
            guests.pop_back();
        guests.push_back(guest);
    };
    for (const auto& [host, domain, disk] : placement.attachments)
        add({domain->name, host->host, domain->active()});
    for (const auto& host : hosts) {
        for (const auto& disk : host.last_seen.value_or(Sighting{}).disks)
            add({disk.domain, host.host, disk.open});
    }
    return guests;
}

}  // namespace poolshift
