// This decider proves that a move is complete, from the coordinator's own observations.

#include <fmt/core.h>

#include "coordinator/move/decide/methods/method.hpp"
#include "poolshift/cutover/claim.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

/// Returns the running guests' disks (if `live`) or the definitions that name the image.
std::vector<std::string> users(const Decider& decider, const ImageSpec& image, bool live) {
    std::vector<std::string> found;
    for (const auto& attachment : attachments_of(image, decider.hosts(), decider.view.clusters)) {
        if (attachment.live() == live) found.push_back(to_string(attachment));
    }
    return found;
}

Check check_xml(const Decider& decider, const char* name, bool live) {
    const auto& record = decider.record;
    for (const auto& old : {record.request.source, record.overlay()}) {
        // In a move in place both images have this name. The watchers tell which one a guest has.
        if (old == record.route.destination.image) continue;
        if (const auto stale = users(decider, old, live); !stale.empty())
            return {name, false, fmt::format("{} still names {}", join(stale), to_string(old))};
    }
    const auto& destination = record.route.destination.image;
    const auto current = users(decider, destination, live);
    if (current.empty())
        return {name, true,
                live ? "no running guest has the volume" : "no definition has the volume"};
    return {name, true, fmt::format("{} names {}", join(current), to_string(destination))};
}

Check check_names(const Decider& decider) {
    const auto& destination = decider.record.route.destination.image;
    const auto& copy = decider.view.destination;
    const bool fenced = decider.view.source.naming == Naming::temporary;
    const bool published = copy.naming == Naming::permanent;
    auto detail = fmt::format(
        "{} {}, and {} is {}the copy",
        decider.record.in_place() ? "the source" : to_string(decider.record.request.source),
        fenced ? "cannot be opened" : "is not fenced", to_string(destination),
        published ? "" : "not ");
    if (!copy.info) return {"names", false, detail};
    const auto misplaced = wrong_place(decider);
    const auto& data_pool = copy.info->data_pool;
    detail += misplaced
                  ? "; " + misplaced->message
                  : ", with its data in " + (data_pool.empty() ? destination.pool.name : data_pool);
    return {"names", fenced && published && !misplaced, detail};
}

Check check_source_watchers(const Decider& decider) {
    const auto& watchers = decider.view.source.watchers;
    return {"source-watchers", watchers.empty(),
            fmt::format("the source (id {}) is open in {}", decider.record.route.source.id,
                        watchers.empty() ? "no client" : join(watchers))};
}

Check check_destination_watchers(const Decider& decider) {
    const auto& watchers = decider.view.destination.watchers;
    const bool needed = !users(decider, decider.record.route.destination.image, true).empty();
    return {"destination-watchers", !needed || !watchers.empty(),
            fmt::format("the destination (id {}) is open in {}", decider.record.copy.destination_id,
                        watchers.empty() ? "no client" : join(watchers))};
}

/// The heads differ once the guest has written, so the data was compared before the switch.
Check check_data(Decider& decider) {
    const auto& attempt = decider.attempt();
    if (attempt.status.proof.empty())
        return {"data", false, "the guest was switched before the data had been compared"};
    const auto& method = method_of(attempt);
    return {"data", method.compared(decider.record),
            method.data_proof(decider.record.request.verify == Verification::full
                                  ? "every snapshot and the whole image were"
                                  : "every allocated object was")};
}

Check check_source_unchanged(Decider& decider) {
    const auto& attempt = decider.attempt();
    constexpr auto name = "source-unchanged";
    if (fingerprint(decider.source(), attempt.request) != attempt.request.source_fingerprint) {
        return {name, false,
                "the source's size, snapshots or settings changed after the last copy"};
    }
    const auto& method = method_of(attempt);
    if (method.source_stands_still() && decider.view.source_digest != attempt.status.proof)
        return {name, false, "the source was written to after the last copy"};
    return {name, true, method.source_proof()};
}

std::vector<Gap> gaps_of(Decider& decider) {
    auto gaps = unseen_users(decider.view.removed_hosts);
    if (const auto& hosts = decider.record.unasked) gaps.push_back(absent_hosts(*hosts));
    if (decider.record.request.verify != Verification::full) {
        gaps.push_back(
            {"absent-objects",
             "objects that an object map lists as absent were looked for only before the copy"});
    }
    const auto& attempt = decider.attempt();
    if (attempt.agent_leads()) {
        gaps.push_back({"last-writes",
                        "the guest's writes between the last comparison and the switch were copied "
                        "without an error, and not read again"});
    }
    if (!method_of(attempt).source_stands_still()) {
        gaps.push_back(
            {"source-data",
             "whether a client other than the guest wrote to the source after the comparison"});
    }
    return gaps;
}

/// Ignores a rescued guest's old host, which may never return while the guest waits elsewhere.
std::optional<Problem> host_to_await(Decider& decider) {
    auto hosts = decider.hosts();
    const auto& attempt = decider.attempt();
    for (auto& host : hosts) {
        if (!decider.record.extra.rescued || host.host != attempt.host || !host.last_seen) continue;
        std::erase_if(host.last_seen->disks, [&](const SeenDisk& disk) {
            return disk.uuid == attempt.request.disk.domain;
        });
    }
    return awaited_host(hosts);
}

}  // namespace

std::optional<Decision> require_checks(Decider& decider, const std::vector<Check>& checks,
                                       Millis grace, const std::string& remedy) {
    std::vector<std::string> failures;
    for (const auto& check : checks) {
        decider.record.set_check(check);
        if (!check.ok) failures.push_back(check.detail);
    }
    if (failures.empty()) return std::nullopt;
    Problem problem{code::proof_failed, "the move is not proved: " + join(failures, "; "), remedy};
    // The move may have spent that time waiting for something else.
    const bool lasts = decider.waited(grace) && decider.record.waiting == problem;
    return grace > Millis(0) && !lasts ? decider.wait(std::move(problem))
                                       : decider.halt(std::move(problem));
}

Decision decide_verifying(Decider& decider) {
    if (!decider.view.hosts) return decider.act(Action::observe_hosts);
    if (const auto host = host_to_await(decider)) return decider.wait(*host);
    if (const auto unclear =
            unknown_cluster(decider.record.request.source, decider.hosts(), decider.view.clusters))
        return decider.wait(*unclear);

    const auto& source = decider.view.source;
    const bool renamed_by_another =
        source.naming == Naming::neither ||
        (source.naming == Naming::torn && decider.attempt().request.terms.tombstone);
    if (renamed_by_another && source.info && !source.info->trashed)
        return decider.act(Action::fence_source);

    const auto diverged = remedy_by_choice(decider.record.id);
    const auto retry =
        fmt::format(" Then run `poolshift retry {}`. Both images are kept.", decider.record.id);
    if (auto step = require_checks(
            decider,
            {check_data(decider), check_names(decider), check_xml(decider, "live-xml", true)}, {},
            diverged))
        return *step;
    if (auto step = require_checks(
            decider, {check_source_watchers(decider), check_destination_watchers(decider)},
            watch_lingers, "Find that client with `poolshift verify`, and close it." + retry)) {
        return *step;
    }
    if (!decider.view.source_digest && method_of(decider.attempt()).source_stands_still())
        return decider.act(Action::observe_digest);
    if (auto step = require_checks(decider, {check_source_unchanged(decider)}, {}, diverged))
        return *step;

    // Only now is the destination known to be the image that every definition should name.
    const auto persistent = check_xml(decider, "persistent-xml", false);
    const bool changes_more_than_name =
        decider.record.in_place() && !decider.record.route.destination.is_only_a_name();
    if ((!persistent.ok || changes_more_than_name) && !decider.attempt().repointed)
        return decider.act(Action::repoint);
    if (auto step =
            require_checks(decider, {persistent}, {}, "Stop whatever rewrites that XML." + retry))
        return *step;
    const auto unasked = unasked_hosts(decider.hosts());
    decider.record.unasked = unasked.empty() ? std::nullopt : std::optional(unasked);
    decider.record.extra.backed_out.reset();
    decider.record.extra.unchecked = gaps_of(decider);
    decider.record.note_in_use(
        !users(decider, decider.record.route.destination.image, true).empty());
    return decider.go(MoveState::retiring);
}

}  // namespace poolshift
