#include "coordinator/batch/planner.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "coordinator/move/placement.hpp"
#include "poolshift/model/parallel.hpp"
#include "poolshift/model/text.hpp"

namespace poolshift {
namespace {

constexpr std::size_t planning_threads = 8;

/// One look at the hosts, for a whole batch. Each move is planned again as it starts.
class OneLook : public Inspection {
public:
    explicit OneLook(Inspection& hosts) : hosts_(hosts), reports_(hosts.inventory({})) {
        if (const auto unknown = unreachable_host(reports_)) throw Error(*unknown);
        for_each_attachment(reports_, [&](const Attachment& attachment) {
            for (const auto& source : attachment.disk->all_sources())
                users_[source.path].emplace(attachment.host, attachment.domain);
        });
    }

    std::vector<HostReport> inventory(const InventoryRequest& request) override {
        std::set<User> users;
        for (const auto& path : request.paths) {
            if (const auto found = users_.find(path); found != users_.end())
                users.insert(found->second.begin(), found->second.end());
        }
        std::vector<HostReport> reports;
        for (const auto& [host, domain] : users) {
            if (reports.empty() || reports.back().host != host->host)
                reports.push_back({host->host});
            reports.back().domains.push_back(*domain);
        }
        return reports;
    }

    void check_access(const std::string& host, const AccessRequest& request) override {
        std::unique_lock lock(mutex_);
        if (std::ranges::count(allowed_[host], request) > 0) return;
        lock.unlock();
        hosts_.check_access(host, request);
        lock.lock();
        allowed_[host].push_back(request);
    }

private:
    using User = std::pair<const HostReport*, const Domain*>;

    Inspection& hosts_;
    std::vector<HostReport> reports_;
    std::map<std::string, std::set<User>> users_;
    std::mutex mutex_;
    std::map<std::string, std::vector<AccessRequest>> allowed_;
};

struct Lineage {
    std::optional<ImageRef> image{};
    std::optional<ImageRef> parent{};
};

/// A clone cannot reach into another cluster, but will find its parent's copy there.
Route route_of(const MoveRequest& request, bool parent_moves, const Planning& planning) {
    auto trial = request;
    trial.flatten =
        trial.flatten ||
        (parent_moves && request.source.pool.cluster !=
                             destination_of(request, planning.config.types).pool.cluster);
    return plan_move(trial, planning).route;
}

void plan_entry(PlannedEntry& planned, const Lineage& lineage, const Planning& planning) {
    auto& entry = planned.entry;
    try {
        entry.destination = destination_of(planned.request, planning.config.types);
        if (!lineage.image && planning.storage.find(entry.destination))
            throw Error("same-place", to_string(entry.destination) + " is there already");
        planned.route = route_of(planned.request, planned.parent.has_value(), planning);
        entry.bytes_to_copy = planned.route.plan.bytes_to_copy;
    } catch (const Error& error) {
        if (error.outcome() == Outcome::unknown) throw;
        entry.state = error.code() == "same-place" ? EntryState::skipped : EntryState::refused;
        entry.reason = error.problem();
        if (entry.state == EntryState::skipped) entry.reason->remedy.clear();
    }
}

Lineage lineage_of(const ImageSpec& source, Storage& storage) {
    Lineage lineage;
    try {
        lineage.image = storage.find(source);
        const auto info = lineage.image ? storage.inspect(*lineage.image) : std::nullopt;
        if (info && info->parent) lineage.parent = info->parent->image;
    } catch (const Error& error) {
        // Planning meets the same fault, and says it better.
        if (error.outcome() == Outcome::unknown) throw;
    }
    return lineage;
}

std::vector<PlannedEntry> parents_first(std::vector<PlannedEntry> all) {
    std::vector<PlannedEntry> ordered;
    std::vector<std::optional<std::size_t>> places(all.size());
    while (ordered.size() < all.size()) {
        for (std::size_t index = 0; index < all.size(); ++index) {
            auto& one = all[index];
            if (places[index] || (one.parent && !places[*one.parent])) continue;
            if (one.parent) one.parent = places[*one.parent];
            places[index] = ordered.size();
            ordered.push_back(std::move(one));
        }
    }
    return ordered;
}

/// Those of every definition of the guest, on every host.
std::vector<ImageSpec> disks_of(const GuestDisks& guest, const Planning& planning) {
    require_level_2(planning.level, "moving a whole guest");
    if (guest.pool) require_pool(planning.storage, *guest.pool);
    const auto hosts = planning.hosts.inventory({});
    if (const auto unknown = unreachable_host(hosts)) throw Error(*unknown);
    const auto clusters = planning.storage.clusters();
    std::map<std::string, std::string> matching;
    std::vector<ImageSpec> images;
    for_each_attachment(hosts, [&](const Attachment& attachment) {
        const auto& [host, domain, disk] = attachment;
        if (domain->name != guest.domain && domain->uuid != lower_case(guest.domain)) return;
        matching[domain->uuid] = fmt::format("{} on {}", domain->uuid, host->host);
        if (disk->definition == Definition::snapshot) return;
        for (const auto& source : disk->all_sources()) {
            const auto cluster = cluster_of(source.monitors, clusters);
            if (!cluster) {
                throw Error(
                    "unknown-cluster",
                    fmt::format("{} names {}, and its monitors do not tell in which cluster",
                                to_string(attachment), source.path),
                    "Correct the XML, or list its monitors under `monitors` of their "
                    "cluster in poolshift.toml.");
            }
            auto image = ImageSpec::parse(source.path);
            image.pool.cluster = *cluster;
            if (image.pool == guest.pool.value_or(image.pool) && !MoveNames::move_of(image.name))
                images.push_back(std::move(image));
        }
    });
    if (matching.size() > 1) {
        std::vector<std::string> all;
        for (const auto& [uuid, where] : matching) all.push_back(where);
        throw Error("ambiguous-domain",
                    fmt::format("several domains are called {}: {:.500}", guest.domain, join(all)),
                    "Give the UUID of the one that you mean.");
    }
    if (!images.empty()) return images;
    throw Error("no-such-domain",
                fmt::format("no host has a domain {:.255} with an RBD disk{}", guest.domain,
                            guest.pool ? " in " + to_string(*guest.pool) : ""),
                "See `virsh list --all` and `virsh domblklist` on its host.");
}

bool matches(const std::vector<std::string>& globs, const std::string& name) {
    return std::ranges::any_of(
        globs, [&](const auto& glob) { return fnmatch(glob.c_str(), name.c_str(), 0) == 0; });
}

}  // namespace

std::vector<ImageSpec> sources_of(const BatchRequest& request, const Planning& planning) {
    auto& storage = planning.storage;
    const auto require = [](bool holds, const char* what) {
        if (!holds) throw Error(code::bad_request, what);
    };
    require(int(!request.sources.empty()) + int(request.drain.has_value()) +
                    int(request.guest.has_value()) ==
                1,
            "a batch needs one of `sources`, `drain` and `guest`");
    require(request.move.source.name.empty() && request.move.name.empty() &&
                !request.move.hand_over && !request.move.adopt,
            "a batch's moves cannot have a `source`, a new `name`, `adopt` or a `hand_over`");
    Window::parse(request.window);
    auto trial = request.move;
    trial.source = {request.drain.value_or(PoolSpec{}), "any"};
    require_pool(storage, destination_of(trial, planning.config.types).pool);

    auto named = request.guest ? disks_of(*request.guest, planning) : request.sources;
    if (request.drain) {
        require_pool(storage, *request.drain);
        const auto listed = storage.list(*request.drain);
        for (const auto& image : listed.at(0).images) {
            if (!image.trashed && !MoveNames::move_of(image.name))
                named.push_back({*request.drain, image.name});
        }
    }
    std::set<ImageSpec> seen;
    std::erase_if(named, [&](const ImageSpec& image) {
        return (!request.match.empty() && !matches(request.match, image.name)) ||
               matches(request.exclude, image.name) || !seen.insert(image).second;
    });
    if (named.size() <= max_unfinished_moves) return named;
    throw Error(
        "too-many",
        fmt::format("that is {} images, and a batch takes {}", named.size(), max_unfinished_moves),
        "Split it, with --match.");
}

std::vector<PlannedEntry> plan_batch(const std::vector<ImageSpec>& sources, const MoveRequest& each,
                                     const Planning& planning) {
    OneLook hosts(planning.hosts);
    const Planning shared{planning.config, planning.retired, planning.storage, hosts,
                          planning.level};
    std::vector<Lineage> lineages(sources.size());
    for_each_index(sources.size(), planning_threads, [&](std::size_t index) {
        lineages[index] = lineage_of(sources[index], planning.storage);
    });
    std::map<ImageRef, std::size_t> places;
    for (std::size_t index = 0; index < sources.size(); ++index) {
        if (const auto& image = lineages[index].image) places[*image] = index;
    }
    std::vector<PlannedEntry> planned(sources.size());
    for_each_index(sources.size(), planning_threads, [&](std::size_t index) {
        auto& one = planned[index];
        one.request = each;
        one.entry.source = one.request.source = sources[index];
        const auto parent = places.find(lineages[index].parent.value_or(ImageRef{}));
        if (parent != places.end()) one.parent = parent->second;
        plan_entry(one, lineages[index], shared);
    });
    std::map<ImageSpec, ImageSpec> claimed;
    for (auto& one : planned) {
        auto& entry = one.entry;
        if (entry.state != EntryState::planned) continue;
        const auto [holder, is_first] = claimed.emplace(entry.destination, entry.source);
        if (is_first) continue;
        entry = {entry.source,
                 entry.destination,
                 EntryState::refused,
                 "",
                 0,
                 Problem{code::name_taken, to_string(holder->second) + " goes to the same name",
                         "Move this one alone, with --name."}};
    }
    return parents_first(std::move(planned));
}

BatchPlan summarise(const std::vector<PlannedEntry>& planned) {
    BatchPlan plan;
    for (const auto& one : planned) {
        plan.entries.push_back(one.entry);
        if (one.entry.state != EntryState::planned) continue;
        plan.bytes_to_copy += one.route.plan.bytes_to_copy;
        plan.space_needed += one.route.plan.space_needed;
        plan.space_free = one.route.plan.space_free;
    }
    return plan;
}

}  // namespace poolshift
