// In a reconnect nothing is copied. The agent has QEMU open the source again, and the coordinator
// then changes the definitions.

#include <fmt/core.h>

#include "coordinator/move/decide/methods/method.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

class Reopen : public MoveMethod {
public:
    bool has_copy() const override { return false; }

    std::optional<Decision> prepare(Decider& decider, const Placement& placement) const override {
        if (placement.guest) return await_room(decider);
        // This attempt has no cutover, so a stopped guest can start at any time.
        decider.record.attempt.emplace();
        return decider.go(MoveState::verifying);
    }

    /// The overlay is opened with the new monitors and key, since the old ones may be gone.
    void begin(Decider& decider, const Placement& /*placement*/) const override {
        decider.attempt().request.terms.reopen = true;
        plan_overlay(decider, decider.record.route.destination);
    }

    Decision cut_over(Decider& decider) const override { return with_agent(decider, true); }

    std::string data_proof(std::string_view /*extent*/) const override { return {}; }
    std::string source_proof() const override { return {}; }
};

Check check_values(const char* name, const std::vector<Attachment>& disks, const Location& wanted) {
    std::vector<std::string> right;
    for (const auto& one : disks) {
        const auto changes = wanted.changes_in(*one.disk);
        if (!changes.empty())
            return {name, false,
                    fmt::format("{} has not changed {}", to_string(one), join(changes))};
        right.push_back(to_string(one));
    }
    return {name, true,
            right.empty() ? "none has the volume" : join(right) + " has what was asked for"};
}

std::vector<Check> check_connections(Decider& decider, bool is_open) {
    const auto& watchers = decider.view.source.watchers;
    const auto& old = decider.attempt().request.watcher;
    const bool lingers = std::ranges::count(watchers, old) > 0;
    return {{"old-connection", !lingers,
             old.empty()
                 ? "no guest had the image open"
                 : fmt::format("{} {} the image", old, lingers ? "still watches" : "has closed")},
            {"new-connection", !is_open || watchers.size() > (lingers ? 1U : 0U),
             "the image is open in " + (watchers.empty() ? "no client" : join(watchers))}};
}

}  // namespace

const MoveMethod& reopen_method() {
    static const Reopen method;
    return method;
}

Decision decide_reconnected(Decider& decider) {
    auto& record = decider.record;
    const auto& name = record.request.source;
    if (auto step = decider.clear_overlay()) return *step;
    if (!decider.view.hosts) return decider.act(Action::observe_hosts);
    if (const auto host = awaited_host(decider.hosts())) return decider.wait(*host);
    if (const auto unclear = unknown_cluster(name, decider.hosts(), decider.view.clusters))
        return decider.wait(*unclear);
    if (decider.view.source.naming != Naming::permanent) {
        return decider.back_out({code::source_gone,
                                 to_string(name) + " was renamed, trashed or removed meanwhile",
                                 "Run `poolshift verify`."});
    }
    record.set_check({"names", true, to_string(name) + " is the image that it was"});

    std::vector<Attachment> live;
    std::vector<Attachment> stored;
    for (const auto& one : attachments_of(name, decider.hosts(), decider.view.clusters))
        (one.live() ? live : stored).push_back(one);
    const auto running = check_values("live-xml", live, record.route.destination);
    // A guest may have been started from a definition that was still to be changed.
    if (!running.ok) return try_again(decider, {code::changed, running.detail});
    record.set_check(running);
    const auto retry = fmt::format(" Then run `poolshift retry {}`.", record.id);
    if (auto step =
            require_checks(decider, check_connections(decider, !live.empty()), watch_lingers,
                           "See QEMU's log, and `poolshift verify`." + retry))
        return *step;
    const auto defined = check_values("persistent-xml", stored, record.route.destination);
    if (!defined.ok && !decider.attempt().repointed) return decider.act(Action::repoint);
    if (auto step =
            require_checks(decider, {defined}, {}, "Stop whatever rewrites that XML." + retry))
        return *step;

    if (const auto unasked = unasked_hosts(decider.hosts());
        !unasked.empty() && unasked != record.unasked)
        return decider.act(Action::note_missed);
    auto& gaps = record.extra.unchecked.emplace(unseen_users(decider.view.removed_hosts));
    if (record.unasked) gaps.push_back(absent_hosts(*record.unasked));
    record.extra.backed_out.reset();
    record.note_in_use(!live.empty());
    return decider.go(record.work() == Work::follow ? MoveState::retiring : MoveState::complete);
}

}  // namespace poolshift
