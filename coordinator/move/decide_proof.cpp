// The proof that a move is complete, from the coordinator's own observations.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/methods/method.hpp"
#include "poolshift/model/claim.hpp"
#include "poolshift/model/text.hpp"

namespace poolshift {
namespace {

/// The running guests' disks, or the definitions, that name an image.
std::vector<std::string> users(const Turn& turn, const ImageSpec& image, bool live) {
    std::vector<std::string> found;
    for (const auto& attachment : attachments_of(image, turn.hosts(), turn.view.clusters)) {
        if (attachment.live() == live) found.push_back(to_string(attachment));
    }
    return found;
}

Check check_xml(const Turn& turn, const char* name, bool live) {
    const auto& record = turn.record;
    for (const auto& old : {record.request.source, record.overlay()}) {
        if (const auto stale = users(turn, old, live); !stale.empty()) {
            return {name, false, fmt::format("{} still names {}", join(stale), to_string(old))};
        }
    }
    const auto& destination = record.route.destination.image;
    const auto current = users(turn, destination, live);
    if (current.empty())
        return {name, true,
                live ? "no running guest has the volume" : "no definition has the volume"};
    return {name, true, fmt::format("{} names {}", join(current), to_string(destination))};
}

Check check_names(const Turn& turn) {
    const auto& destination = turn.record.route.destination.image;
    const auto& copy = turn.view.destination;
    const bool fenced = turn.view.source.naming == Naming::temporary;
    const bool published = copy.naming == Naming::usual;
    auto detail = fmt::format("{} {}, and {} is {}the copy", to_string(turn.record.request.source),
                              fenced ? "cannot be opened" : "is not fenced", to_string(destination),
                              published ? "" : "not ");
    if (!copy.info) return {"names", false, detail};
    const auto misplaced = wrong_place(turn);
    const auto& data_pool = copy.info->data_pool;
    detail += misplaced
                  ? "; " + misplaced->message
                  : ", with its data in " + (data_pool.empty() ? destination.pool.name : data_pool);
    return {"names", fenced && published && !misplaced, detail};
}

Check check_source_watchers(const Turn& turn) {
    const auto& watchers = turn.view.source.watchers;
    return {"source-watchers", watchers.empty(),
            fmt::format("the source (id {}) is open in {}", turn.record.route.source.id,
                        watchers.empty() ? "no client" : join(watchers))};
}

Check check_destination_watchers(const Turn& turn) {
    const auto& watchers = turn.view.destination.watchers;
    const bool needed = !users(turn, turn.record.route.destination.image, true).empty();
    return {"destination-watchers", !needed || !watchers.empty(),
            fmt::format("the destination (id {}) is open in {}", turn.record.copy.destination_id,
                        watchers.empty() ? "no client" : join(watchers))};
}

/// The heads differ once the guest has written, so the data was compared before the switch.
Check check_data(Turn& turn) {
    const auto& attempt = turn.attempt();
    if (attempt.status.seal.empty())
        return {"data", false, "the guest was switched before the data had been compared"};
    const auto& method = method_of(attempt);
    return {"data", method.compared(turn.record),
            method.data_proof(turn.record.request.verify == Verification::full
                                  ? "every snapshot and the whole image were"
                                  : "every allocated object was")};
}

Check check_source_unchanged(Turn& turn) {
    const auto& attempt = turn.attempt();
    constexpr auto name = "source-unchanged";
    if (fingerprint(turn.source(), attempt.request) != attempt.request.source_fingerprint) {
        return {name, false,
                "the source's size, snapshots or settings changed after the last copy"};
    }
    const auto& method = method_of(attempt);
    if (method.seals_source() && turn.view.seal != attempt.status.seal)
        return {name, false, "the source was written to after the last copy"};
    return {name, true, method.source_proof()};
}

std::vector<Gap> gaps_of(Turn& turn) {
    auto gaps = unseen_users(turn.view.removed_hosts);
    if (turn.record.request.verify != Verification::full) {
        gaps.push_back({"absent-objects",
                        "objects that an object map lists as absent; --verify full asks the OSDs"});
    }
    const auto& attempt = turn.attempt();
    if (attempt.live() && !attempt.readers) {
        gaps.push_back({"last-writes",
                        "the guest's writes between the last comparison and the switch were copied "
                        "without an error, and not read again"});
    }
    if (!method_of(attempt).seals_source()) {
        gaps.push_back(
            {"source-data",
             "whether a client other than the guest wrote to the source after the comparison"});
    }
    return gaps;
}

/// Records the checks. A failure may be a guest that is just starting, or a dead client's watch,
/// so those get some time.
std::optional<Decision> require(Turn& turn, const std::vector<Check>& checks, Millis grace,
                                const std::string& remedy) {
    std::vector<std::string> failures;
    for (const auto& check : checks) {
        turn.record.set_check(check);
        if (!check.ok) failures.push_back(check.detail);
    }
    if (failures.empty()) return std::nullopt;
    Problem problem{"proof-failed", "the move is not proved: " + join(failures, "; "),
                    "Both images are kept. " + remedy};
    return grace > Millis(0) && !turn.waited(grace) ? turn.wait(std::move(problem))
                                                    : turn.halt(std::move(problem));
}

}  // namespace

Decision decide_verifying(Turn& turn) {
    if (!turn.view.hosts) return turn.act(Action::observe_hosts);
    if (auto step = turn.clear_throttle()) return *step;
    if (const auto unknown = unreachable_host(turn.hosts())) return turn.wait(*unknown);
    if (const auto unclear =
            unknown_cluster(turn.record.request.source, turn.hosts(), turn.view.clusters))
        return turn.wait(*unclear);

    const auto diverged = fmt::format(
        "Follow \"Images that diverged\" in docs/recovery.md, and end the move with `poolshift "
        "forget {}`.",
        turn.record.id);
    if (auto step =
            require(turn, {check_data(turn), check_names(turn), check_xml(turn, "live-xml", true)},
                    {}, diverged))
        return *step;
    if (auto step =
            require(turn, {check_source_watchers(turn), check_destination_watchers(turn)},
                    watch_lingers, "Find that client with `poolshift verify`, and close it.")) {
        return *step;
    }
    if (!turn.view.seal && method_of(turn.attempt()).seals_source())
        return turn.act(Action::observe_seal);
    if (auto step = require(turn, {check_source_unchanged(turn)}, {}, diverged)) return *step;

    // Only now is the destination known to be the image that every definition should name.
    const auto persistent = check_xml(turn, "persistent-xml", false);
    if (!persistent.ok && !turn.attempt().repointed) return turn.act(Action::repoint);
    if (auto step = require(turn, {persistent}, {}, "Stop whatever rewrites that XML."))
        return *step;
    turn.record.unchecked = gaps_of(turn);
    return turn.go(MoveState::retiring);
}

}  // namespace poolshift
