// A read-only image that several guests have open. Each guest's QEMU mirrors it in turn, onto the
// same destination. A mirror begins by zeroing its target, so none may pivot until all are ready.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/methods/method.hpp"

namespace poolshift {
namespace {

class Shared : public MoveMethod {
public:
    void add_notes(std::vector<std::string>& notes, const PlannedDisk& disk) const override {
        notes.push_back(
            fmt::format("{} guests have it open, and each copies it in turn. No guest can start on "
                        "it meanwhile.",
                        disk.placement.readers.size()));
    }

    std::optional<Decision> prepare(Turn& turn, const Placement& placement) const override {
        // Its cutover is no one guest's, so the disks of none wait for it.
        turn.record.route.plan.domain = fmt::format("{} guests", placement.readers.size());
        return mirror_method().prepare(turn, placement);
    }

    void begin(Turn& turn, const Placement& placement) const override {
        auto& attempt = turn.attempt();
        attempt.request.terms.value().shared = true;
        // From here on a cancel has names to put back.
        attempt.sent = attempt.status.destination_written = true;
        auto& readers = attempt.readers.emplace();
        for (const auto& user : placement.readers)
            readers.push_back({user.host->host, {user.domain->uuid, user.disk->target}});
    }

    Decision cut_over(Turn& turn) const override {
        auto& attempt = turn.attempt();
        for (const auto& reader : attempt.readers.value()) {
            if (reader.status.outcome == CutoverOutcome::needs_attention)
                return turn.halt(reader.status.problem.value_or(Problem{}));
        }
        if (attempt.status.committed) return after_commit(turn);
        if (!attempt.status.problem) attempt.status.problem = obstacle(turn);
        return attempt.status.problem ? back_out(turn) : before_commit(turn);
    }

    bool compared(const MoveRecord& record) const override { return record.copy.compared; }
    std::string data_proof(std::string_view extent) const override {
        return fmt::format("{} compared, after the last guest's mirror was ready", extent);
    }
    bool seals_source() const override { return false; }
    std::string source_proof() const override {
        return "the guests only read it; size, snapshots and settings are as they were";
    }

private:
    static bool any_running(const Attempt& attempt) {
        return std::ranges::any_of(attempt.readers.value(), &Reader::running);
    }

    static std::optional<Problem> obstacle(Turn& turn) {
        if (turn.record.cancel_requested) return Problem{code::interrupted, "it was cancelled"};
        if (!turn.view.source.info || turn.view.source.naming == Naming::neither)
            return Problem{"changed", "the source was renamed or removed"};
        for (const auto& reader : turn.attempt().readers.value()) {
            if (reader.sent && !reader.running())
                return reader.status.problem.value_or(Problem{"changed", "a guest has switched"});
        }
        return std::nullopt;
    }

    /// With the source fenced, no other guest can come to it.
    static std::optional<Problem> stranger(Turn& turn) {
        const auto placement = turn.placement();
        const auto& readers = turn.attempt().readers.value();
        for (const auto& user : placement.attachments) {
            const DiskRef disk{user.domain->uuid, user.disk->target};
            if (user.live() && std::ranges::count(readers, disk, &Reader::disk) == 0)
                return Problem{"changed", "another guest opened the source"};
        }
        return surprise(turn, placement);
    }

    static Decision before_commit(Turn& turn) {
        auto& attempt = turn.attempt();
        if (turn.view.destination.naming != Naming::usual) {
            if (!turn.view.name_taken) return turn.act(Action::publish_destination);
            attempt.status.problem = surprise(turn, {});
            return turn.act(Action::note);
        }
        for (auto& reader : attempt.readers.value()) {
            if (reader.status.awaiting) continue;
            reader.sent = true;
            return turn.act(Action::ask_readers);
        }
        if (turn.view.source.naming != Naming::temporary) return turn.act(Action::fence_source);
        if (!turn.view.hosts) return turn.act(Action::observe_hosts);
        attempt.status.problem = stranger(turn);
        if (attempt.status.problem) return turn.act(Action::note);
        if (!turn.record.copy.compared) return turn.act(Action::compare);
        attempt.status.seal = "compared";
        attempt.status.committed = attempt.request.terms.value().proceed = true;
        return turn.act(Action::ask_readers);
    }

    static Decision back_out(Turn& turn) {
        auto& attempt = turn.attempt();
        attempt.request.abandon = true;
        // First: it is never stale, and a reader's host may be down for long.
        if (is_fenced(turn.view.source.naming)) return turn.act(Action::unfence_source);
        if (any_running(attempt)) return turn.act(Action::ask_readers);
        for (const auto& reader : attempt.readers.value()) {
            if (reader.status.outcome != CutoverOutcome::switched) continue;
            return turn.halt({"images-diverged",
                              fmt::format("someone switched the guest {} to the copy by hand",
                                          reader.disk.domain),
                              fmt::format("Both images are kept. Point that guest at the source "
                                          "again, and end the move with `poolshift forget {}`.",
                                          turn.record.id)});
        }
        if (is_published(turn.view.destination.naming))
            return turn.act(Action::unpublish_destination);
        return try_again(turn, attempt.status.problem.value());
    }

    /// A guest whose pivot failed cannot copy again under those that have switched. It reads the
    /// same bytes from the source until it is restarted.
    static Decision after_commit(Turn& turn) {
        auto& attempt = turn.attempt();
        if (any_running(attempt)) return turn.act(Action::ask_readers);
        if (!turn.view.hosts) return turn.act(Action::observe_hosts);
        for (const auto& user :
             attachments_of(turn.record.request.source, turn.hosts(), turn.view.clusters)) {
            if (!user.live()) continue;
            if (!attempt.repointed) return turn.act(Action::repoint);
            return turn.halt(
                {"guest-left-behind",
                 to_string(user) + " could not be switched, and still reads the source",
                 "Detach that disk, or stop the guest."});
        }
        attempt.status.outcome = CutoverOutcome::switched;
        return turn.go(MoveState::verifying);
    }
};

}  // namespace

const MoveMethod& shared_method() {
    static const Shared method;
    return method;
}

}  // namespace poolshift
