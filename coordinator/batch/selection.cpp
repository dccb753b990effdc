#include "coordinator/batch/selection.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "coordinator/batch/approval.hpp"
#include "coordinator/batch/dependents.hpp"
#include "coordinator/move/plan/placement.hpp"
#include "coordinator/move/plan/request.hpp"
#include "coordinator/move/plan/undo.hpp"
#include "coordinator/records/window.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

/// Adds the images of a disk, if they are in `pool` or that is unset.
void add_images_of(const Attachment& attachment, const std::optional<PoolSpec>& pool,
                   const ClusterMap& clusters, std::vector<ImageSpec>& images) {
    if (attachment.disk->definition == Definition::snapshot) return;
    for (const auto& source : attachment.disk->all_sources()) {
        auto image = ImageSpec::parse(source.path);
        if (pool && image.pool.name != pool->name) continue;
        const auto cluster = cluster_of(source.monitors, clusters);
        if (!cluster) throw Error(cluster_unclear(attachment, source.path));
        image.pool.cluster = *cluster;
        if (image.pool == pool.value_or(image.pool) && !MoveNames::move_of(image.name))
            images.push_back(std::move(image));
    }
}

/// A host that cannot be asked adds a warning, unless it is the one that was asked for.
std::vector<ImageSpec> disks_of(const AttachedDisks& attached, const Planning& planning,
                                std::vector<std::string>& warnings) {
    if (attached.pool) require_pool(planning.storage, *attached.pool);
    auto hosts = planning.hosts.inventory({});
    if (attached.host) {
        std::erase_if(hosts, [&](const HostReport& host) { return host.host != attached.host; });
        if (hosts.empty()) {
            throw Error(code::not_found, fmt::format("there is no host {:.255}", *attached.host),
                        "See `poolshift fleet status`.");
        }
        if (const auto absent = unreachable_host(hosts)) throw Error(*absent);
    }
    if (const auto absent = unasked_hosts(hosts); !absent.empty()) {
        warnings.push_back(fmt::format(
            "{:.500} could not be asked, so the guests there are left out", join(absent)));
    }
    const auto clusters = planning.storage.clusters();
    std::vector<ImageSpec> images;
    for_each_attachment(hosts, [&](const Attachment& attachment) {
        add_images_of(attachment, attached.pool, clusters, images);
    });
    return images;
}

/// Returns the images in every definition of the guest, on every host.
std::vector<ImageSpec> disks_of(const GuestDisks& guest, const Planning& planning,
                                std::vector<std::string>& warnings) {
    if (guest.pool) require_pool(planning.storage, *guest.pool);
    const auto is_it = [&](const std::string& name, const std::string& uuid) {
        return name == guest.domain || uuid == lower_case(guest.domain);
    };
    auto hosts = planning.hosts.inventory({});
    for (auto& host : hosts) {
        if (!host.last_seen) continue;
        std::erase_if(host.last_seen->disks,
                      [&](const SeenDisk& disk) { return !is_it(disk.domain, disk.uuid); });
    }
    // The guest's disks may have changed since an absent host was last seen.
    if (const auto host = awaited_host(hosts)) throw Error(*host);
    const auto clusters = planning.storage.clusters();
    std::map<std::string, std::string> matching;
    std::vector<ImageSpec> images;
    for_each_attachment(hosts, [&](const Attachment& attachment) {
        const auto& [host, domain, disk] = attachment;
        if (!is_it(domain->name, domain->uuid)) return;
        matching[domain->uuid] = fmt::format("{} on {}", domain->uuid, host->host);
        add_images_of(attachment, guest.pool, clusters, images);
        for (const auto& other : domain->extra.other_disks.value_or(std::vector<std::string>())) {
            const auto warning =
                fmt::format("{} of {} is not on RBD, and is left behind", other, domain->name);
            if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
        }
    });
    if (matching.size() > 1) {
        std::vector<std::string> all;
        for (const auto& [uuid, where] : matching) all.push_back(where);
        throw Error(code::ambiguous_domain,
                    fmt::format("several domains are called {}: {:.500}", guest.domain, join(all)));
    }
    if (!images.empty()) return images;
    throw Error(code::no_such_domain,
                fmt::format("no host has a domain {:.255} with an RBD disk{}", guest.domain,
                            guest.pool ? " in " + to_string(*guest.pool) : ""));
}

bool matches(const std::vector<std::string>& globs, const std::string& name) {
    return std::ranges::any_of(
        globs, [&](const auto& glob) { return fnmatch(glob.c_str(), name.c_str(), 0) == 0; });
}

/// Warns of patterns that match nothing. A typo would leave images behind, or move the wrong ones.
std::vector<std::string> unmatched_patterns(const BatchRequest& request,
                                            const std::vector<Dependent>& images) {
    if (images.empty() && request.left_out && !request.left_out->empty()) return {};
    if (images.empty())
        return {(request.drain ? to_string(*request.drain) : "the batch") +
                " has no image to move"};
    std::vector<std::string> warnings;
    const auto check = [&](const char* option, const std::vector<std::string>& globs,
                           bool by_root) {
        for (const auto& glob : globs) {
            if (std::ranges::any_of(images, [&](const Dependent& one) {
                    return matches({glob}, one.image.name) ||
                           (by_root && matches({glob}, one.root));
                }))
                continue;
            warnings.push_back(fmt::format("none of the {}{} images matched {} {:.200}",
                                           request.drain ? "pool's " : "", images.size(), option,
                                           shell_word(glob)));
        }
    };
    check("--match", request.match, true);
    check("--exclude", request.exclude, false);
    return warnings;
}

/// Returns the requests that undo a batch, keyed by the image that each would move.
std::map<ImageSpec, MoveRequest> undos_of(const BatchRequest& request, const Planning& planning,
                                          const Journal& journal) {
    const auto& id = request.undo.value();
    const auto batch = journal.batches.get(id);
    require_undoable(id, batch.request.move, request.move);
    if (!batch.ended()) {
        throw Error(code::conflict, id + " has not ended",
                    fmt::format("Run `poolshift wait {0}` or `poolshift cancel {0}` first.", id));
    }
    std::map<ImageSpec, MoveRequest> undos;
    for (const auto& entry : journal.batches.entries(id)) {
        if (entry.state != EntryState::complete) continue;
        const auto move = journal.moves.look_up(entry.move);
        const auto work = move ? move->work() : Work::move;
        if (work == Work::prove) continue;
        auto undo = undo_request(request.move, entry, planning.retired);
        if (work == Work::follow) {
            // It follows its parent back.
            undo.undo.reset();
            undo.vacating = true;
            undo.data_pool = move->request.data_pool;
        }
        undos[undo.source] = undo;
    }
    if (undos.empty()) throw Error(code::cannot_undo, id + " has no complete move");
    return undos;
}

/// Adds a warning for each pool that may hide dependents.
std::vector<Dependent> with_dependents(const PoolSpec& pool, const Planning& planning,
                                       std::vector<std::string>& warnings) {
    auto pools = planning.storage.survey({{pool.cluster, pool.name}}).pools;
    std::erase_if(pools, [&](const SurveyedPool& one) { return one.pool.cluster != pool.cluster; });
    for (const auto& one : pools) {
        if (one.failure && (one.pool.name.empty() || one.pool.name == pool.name))
            throw Error(*one.failure);
        const auto unclear = std::ranges::find_if(one.images, [](const SurveyedImage& image) {
            return image.ancestry_error.has_value();
        });
        if (const auto why = unclear == one.images.end() ? one.failure : unclear->ancestry_error) {
            warnings.push_back(fmt::format("images of {} may need the pool, and be left out: {}",
                                           to_string(one.pool), why->message));
        }
    }
    return dependents_of(pool, pools, planning.retired);
}

/// Throws if any pool cannot be listed, since a clone would be flattened for want of its parent.
std::vector<ImageSpec> images_of(const WholeCluster& whole, const Planning& planning) {
    std::vector<ImageSpec> images;
    for (const auto& one : planning.storage.survey({}).pools) {
        if (one.pool.cluster != whole.from) continue;
        if (one.failure) throw Error(*one.failure);
        for (const auto& image : one.images) {
            if (!image.trashed && !MoveNames::move_of(image.name))
                images.push_back({one.pool, image.name});
        }
    }
    std::ranges::sort(images);
    return images;
}

void check_clusters(const WholeCluster& whole, const Planning& planning) {
    if (whole.from == whole.to)
        throw Error(code::same_place, "that would leave the data in " + whole.from + "::",
                    "Choose another cluster for --to.");
    for (const auto& cluster : {whole.from, whole.to}) planning.storage.pool_ids(cluster);
    for (const auto& [from, to] : whole.pools) {
        require_pool(planning.storage, {whole.from, from});
        require_pool(planning.storage, {whole.to, to});
    }
}

std::vector<ImageSpec> named_by(const BatchRequest& request, const Planning& planning,
                                const Journal& journal, std::vector<std::string>& warnings) {
    if (request.attached) return disks_of(*request.attached, planning, warnings);
    if (request.guest) return disks_of(*request.guest, planning, warnings);
    if (request.cluster) return images_of(*request.cluster, planning);
    auto named = request.sources;
    if (request.undo) {
        for (const auto& [source, undo] : undos_of(request, planning, journal))
            named.push_back(source);
    } else if (request.drain) {
        const auto listed = planning.storage.list(*request.drain);
        for (const auto& image : listed.at(0).images) {
            if (!image.trashed && !MoveNames::move_of(image.name))
                named.push_back({*request.drain, image.name});
        }
    }
    return named;
}

void require_way_out(const BatchRequest& request, const ResolvedRequest& any) {
    const auto& to = any.destination.pool;
    const auto& drained = request.drain.value();
    const auto& data_pool = any.data_pool;
    const bool stays = request.takes_dependents()
                           ? drained.holds(to) || drained.holds({to.cluster, data_pool, to.space})
                           : drained == to && data_pool.empty();
    if (!stays) return;
    throw Error(code::same_place, "that would leave the data in " + to_string(drained),
                "Choose another pool for --to or --data-pool.");
}

void check_request(const BatchRequest& request, const Planning& planning) {
    const auto require = [](bool holds, const char* what) {
        if (!holds) throw Error(code::bad_request, what);
    };
    require(int(!request.sources.empty() || request.left_out) + int(request.drain.has_value()) +
                    int(request.guest.has_value()) + int(request.undo.has_value()) +
                    int(request.attached.has_value()) + int(request.cluster.has_value()) ==
                1,
            "a batch needs one of `sources`, `drain`, `cluster`, `guest`, `attached` and `undo`");
    require(request.move.reconnects() ? !request.drain && !request.undo && !request.cluster
                                      : !request.attached,
            "only a reconnect takes `attached`, and it takes no `drain`, `cluster` or `undo`");
    require(request.move.source.name.empty() && request.move.name.empty() &&
                (!request.move.hand_over || request.move.asks_first()) && !request.move.adopt &&
                !request.move.undo,
            "a batch's moves cannot have a `source`, a new `name`, `adopt`, `undo` or a "
            "`hand_over` that does not ask first");
    std::set<ImageSpec> named(request.sources.begin(), request.sources.end());
    for (const auto& entry : request.left_out.value_or(std::vector<BatchEntry>())) {
        require((entry.state == EntryState::skipped || entry.state == EntryState::refused) &&
                    !entry.source.name.empty() && named.insert(entry.source).second,
                "what is `left_out` is skipped or refused, and has a `source` of its own");
    }
    require(!request.takes_dependents() || (request.drain && request.move.to),
            "`dependents` needs `drain`, and `to` in its move");
    require(!request.cluster ||
                (!request.move.to && request.move.type.empty() && request.move.data_pool.empty()),
            "the drain of a cluster has its destinations and data pools from its map of pools");
    CutoverWindow::check(request.window, real_clock().now());
    check_bandwidth(request.bandwidth.value_or(0));
    if (request.undo) return;
    auto trial = request.cluster
                     ? cluster_request(request, {{request.cluster->from, "any"}, "any"}, {})
                     : request.move;
    trial.source = {{}, "any"};
    const auto any = resolve(trial, planning.config);
    if (request.cluster) return check_clusters(*request.cluster, planning);
    if (request.move.reconnects()) return;
    if (request.drain) require_way_out(request, any);
    require_pool(planning.storage, any.destination.pool);
    if (request.drain) require_pool(planning.storage, *request.drain);
}

}  // namespace

RequestOf requests_of(const BatchRequest& request, const Planning& planning,
                      const Journal& journal) {
    if (request.takes_dependents()) return std::bind_front(dependent_request, request);
    if (request.cluster) return std::bind_front(cluster_request, request);
    return [each = request.move, undos = request.undo ? undos_of(request, planning, journal)
                                                      : std::map<ImageSpec, MoveRequest>()](
               const ImageSpec& source, const std::string& /*data_pool*/) {
        auto one = undos.contains(source) ? undos.at(source) : each;
        one.source = source;
        return one;
    };
}

Selection select_sources(const BatchRequest& request, const Planning& planning,
                         const Journal& journal) {
    check_request(request, planning);
    std::vector<Dependent> candidates;
    std::vector<std::string> warnings;
    if (request.takes_dependents()) {
        candidates = with_dependents(request.drain.value(), planning, warnings);
    } else {
        for (const auto& image : named_by(request, planning, journal, warnings))
            candidates.push_back({image, image.name});
    }
    std::ranges::copy(unmatched_patterns(request, candidates), std::back_inserter(warnings));
    std::set<ImageSpec> seen;
    std::vector<ImageSpec> named;
    for (const auto& [image, root] : candidates) {
        if ((request.match.empty() || matches(request.match, root) ||
             matches(request.match, image.name)) &&
            !matches(request.exclude, image.name) && seen.insert(image).second)
            named.push_back(image);
    }
    if (request.approved) named = only_approved(*request.approved, named, warnings);
    if (named.size() <= max_unfinished_moves) return {std::move(named), std::move(warnings)};
    throw Error(code::too_many, fmt::format("that is {} images, and a batch takes {}", named.size(),
                                            max_unfinished_moves));
}

}  // namespace poolshift
