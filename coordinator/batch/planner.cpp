#include "coordinator/batch/planner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "coordinator/batch/approval.hpp"
#include "coordinator/batch/cloud.hpp"
#include "coordinator/fleet/recent_checks.hpp"
#include "coordinator/move/plan/placement.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift {
namespace {

constexpr std::size_t planning_threads = 8;

/// Asks the hosts once for a whole batch. Each move is planned again as it starts.
class CachedInventory : public RecentChecks {
public:
    explicit CachedInventory(Inspection& hosts)
        : RecentChecks(hosts, real_clock()), reports_(hosts.inventory({})) {
        if (const auto unknown = unknown_host(reports_)) throw Error(*unknown);
        std::ranges::copy_if(reports_, std::back_inserter(absent_),
                             [](const HostReport& host) { return host.failure.has_value(); });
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
        auto reports = absent_;
        for (auto& host : reports) keep_paths(request.paths, host.last_seen.value());
        for (const auto& [host, domain] : users) {
            if (reports.empty() || reports.back().host != host->host)
                reports.push_back({host->host});
            reports.back().domains.push_back(*domain);
        }
        return reports;
    }

    const std::vector<HostReport>& all() const { return reports_; }

private:
    using User = std::pair<const HostReport*, const Domain*>;

    std::vector<HostReport> reports_;
    std::vector<HostReport> absent_;
    std::map<std::string, std::set<User>> users_;
};

struct Lineage {
    std::optional<ImageRef> image{};
    /// If the parent has been moved, this is its present image.
    std::optional<ImageRef> parent{};
    std::string data_pool{};
};

/// Throws `same-place` if poolshift has moved the image to that destination before. An image of the
/// same name there proves nothing.
void skip_if_arrived(const BatchEntry& entry, const Planning& planning) {
    const auto old = planning.retired.find(entry.source);
    if (!old || planning.storage.find(entry.destination) != planning.retired.latest(*old).successor)
        return;
    throw Error(code::same_place,
                fmt::format("{} is there already: it was {}", to_string(entry.destination),
                            planning.retired.whereabouts(*old)));
}

/// Holds what the entries of one batch share.
struct BatchPlanner {
    const BatchRequest& request;
    const Planning& planning;
    CloudRecords& cloud;
    std::map<ImageSpec, const BatchEntry*> approved{};

    /// The caller must have planned `parent` already.
    void plan(PlannedEntry& planned, const Lineage& lineage, const PlannedEntry* parent) const {
        auto& entry = planned.entry;
        try {
            make_plan(planned, lineage, parent);
            if (const auto before = approved.find(entry.source); before != approved.end())
                refuse_if_changed(planned, *before->second);
        } catch (const Error& error) {
            if (error.outcome() == Outcome::unknown) throw;
            entry.reason = error.problem();
            if (error.code() == code::same_place && planned.request.vacates() && lineage.image &&
                entry.destination == entry.source) {
                planned.follows = parent != nullptr && parent->follows;
                entry.reason = why_it_stays(parent);
            }
            // A drain wants its images gone, but an approved plan must name what has changed.
            const bool has_gone = entry.reason->code == code::no_such_image && !request.approved &&
                                  (request.drain || request.cluster);
            const bool skipped = has_gone || entry.reason->code == code::same_place;
            entry.state = skipped ? EntryState::skipped : EntryState::refused;
            if (skipped) entry.reason->remedy.clear();
        }
    }

private:
    static bool is_refused(const PlannedEntry* parent) {
        return parent != nullptr && parent->entry.state == EntryState::refused;
    }

    /// A retry plans refused entries again, but not skipped ones.
    static Problem why_it_stays(const PlannedEntry* parent) {
        if (is_refused(parent))
            return {code::parent_first,
                    "its parent " + to_string(parent->entry.source) + " is refused",
                    "See to that image first."};
        return {code::same_place,
                parent != nullptr && parent->follows
                    ? "an ancestor of it gets a new parent, so it needs no change"
                    : "its parent does not move in this batch, so it still needs the pool"};
    }

    void make_plan(PlannedEntry& planned, const Lineage& lineage,
                   const PlannedEntry* parent) const {
        auto& entry = planned.entry;
        entry.destination = resolve(planned.request, planning.config).destination;
        if (!lineage.image) skip_if_arrived(entry, planning);
        if (request.cluster && is_refused(parent)) throw Error(why_it_stays(parent));
        if (lineage.image && (request.cluster || request.move.reconnects())) {
            const auto hosts = planning.hosts.inventory({{entry.source.path()}});
            planned.request = cloud.complete(
                planned.request, attachments_of(entry.source, hosts, planning.storage.clusters()));
        }
        const bool parent_goes =
            parent != nullptr && parent->entry.state == EntryState::planned && !parent->follows;
        planned.made = plan_move(resolve(planned.request, planning.config), planning,
                                 parent_goes ? &parent->made.route.plan : nullptr);
        planned.follows = planned.made.route.plan.work == Work::follow;
        entry.bytes_to_copy = planned.made.route.plan.bytes_to_copy;
    }
};

Lineage lineage_of(const ImageSpec& source, const Planning& planning) {
    Lineage lineage;
    try {
        lineage.image = planning.storage.find(source);
        const auto info = lineage.image ? planning.storage.inspect(*lineage.image) : std::nullopt;
        if (info) lineage.data_pool = info->data_pool;
        if (info && info->parent) {
            const auto moves = planning.retired.since(info->parent->image);
            lineage.parent = moves.empty() ? info->parent->image : moves.back().successor;
        }
    } catch (const Error& error) {
        // Planning will meet the same fault, and explain it better.
        if (error.outcome() == Outcome::unknown) throw;
    }
    return lineage;
}

/// Returns the indices of the entries with no parent in the batch, then of their clones, and so on.
std::vector<std::vector<std::size_t>> generations(const std::vector<PlannedEntry>& all) {
    std::vector<std::vector<std::size_t>> found;
    for (std::size_t index = 0; index < all.size(); ++index) {
        std::size_t depth = 0;
        for (auto next = all[index].parent; next; next = all[*next].parent) ++depth;
        found.resize(std::max(found.size(), depth + 1));
        found[depth].push_back(index);
    }
    return found;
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

/// Refuses the entries that fit in their pool alone, but not after the earlier entries.
void refuse_overflow(std::vector<PlannedEntry>& all, const Planning& planning) {
    auto promised = planning.promised;
    Spaces spaces;
    for (auto& one : all) {
        if (one.entry.state != EntryState::planned) continue;
        const auto& plan = one.made.route.plan;
        const auto pool = filled_pool(plan);
        look_up(spaces, pool, promised, planning.storage);
        if (const auto lack = lack_of_room(pool, plan.space_needed, promised, spaces)) {
            one.entry.refuse(*lack);
        } else {
            promised[pool] += plan.space_needed;
        }
    }
}

}  // namespace

std::vector<PlannedEntry> plan_batch(const std::vector<ImageSpec>& sources,
                                     const BatchRequest& request, const Planning& planning,
                                     const Journal& journal) {
    const auto request_of = requests_of(request, planning, journal);
    CachedInventory hosts(planning.hosts);
    const Planning shared{planning.config, planning.retired, planning.storage,
                          hosts,           planning.level,   planning.promised};
    CloudRecords cloud(planning, hosts.all());
    BatchPlanner planner{request, shared, cloud};
    if (request.approved) {
        for (const auto& entry : *request.approved) planner.approved[entry.source] = &entry;
    }
    std::vector<Lineage> lineages(sources.size());
    for_each_index(sources.size(), planning_threads, [&](std::size_t index) {
        lineages[index] = lineage_of(sources[index], planning);
    });
    std::map<ImageRef, std::size_t> places;
    for (std::size_t index = 0; index < sources.size(); ++index) {
        if (const auto& image = lineages[index].image) places[*image] = index;
    }
    std::vector<PlannedEntry> planned(sources.size());
    for (std::size_t index = 0; index < sources.size(); ++index) {
        auto& one = planned[index];
        one.entry.source = sources[index];
        one.request = request_of(sources[index], lineages[index].data_pool);
        const auto parent = places.find(lineages[index].parent.value_or(ImageRef{}));
        // An undo makes no clone.
        if (parent != places.end() && !one.request.undo) one.parent = parent->second;
    }
    for (const auto& generation : generations(planned)) {
        for_each_index(generation.size(), planning_threads, [&](std::size_t member) {
            auto& one = planned[generation[member]];
            planner.plan(one, lineages[generation[member]],
                         one.parent ? &planned[*one.parent] : nullptr);
        });
    }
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
    planned = parents_first(std::move(planned));
    refuse_overflow(planned, planning);
    return planned;
}

std::optional<std::vector<std::string>> changes_of(const std::vector<PlannedEntry>& planned) {
    std::set<std::string> all;
    for (const auto& one : planned) all.insert(one.made.changes.begin(), one.made.changes.end());
    if (all.empty()) return std::nullopt;
    return std::vector(all.begin(), all.end());
}

std::vector<std::string> warnings_of(const Selection& selection,
                                     const std::vector<PlannedEntry>& planned) {
    constexpr std::size_t most = 20;
    auto all = selection.warnings;
    std::set<std::string> seen;
    for (const auto& one : planned) {
        std::ranges::copy_if(one.made.warnings, std::back_inserter(all),
                             [&](const auto& warning) { return seen.insert(warning).second; });
    }
    if (all.size() <= most) return all;
    const auto more = all.size() - most;
    all.resize(most);
    all.push_back(fmt::format("there are {} more; each move has its own in its notes", more));
    return all;
}

}  // namespace poolshift
