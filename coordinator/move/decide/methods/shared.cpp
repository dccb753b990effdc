// This method moves a read-only image that several guests have open. Each guest's QEMU mirrors it
// in turn, onto the same destination. A mirror begins by zeroing its target, so none may pivot
// until all are ready.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/decide/methods/method.hpp"

namespace poolshift {
namespace {

class Shared : public MoveMethod {
public:
    void add_notes(std::vector<std::string>& notes, const PlannedDisk& disk) const override {
        notes.push_back(fmt::format(
            "{} guests have it open, and each copies it in turn. If another starts on it "
            "meanwhile, they begin again.",
            disk.placement.readers.size()));
    }

    std::optional<Decision> prepare(Decider& decider, const Placement& placement) const override {
        // This cutover belongs to no single guest, so no guest's other disks wait for it.
        decider.record.route.plan.domain = fmt::format("{} guests", placement.readers.size());
        return mirror_method().prepare(decider, placement);
    }

    void begin(Decider& decider, const Placement& placement) const override {
        auto& attempt = decider.attempt();
        attempt.request.terms.shared = true;
        // From here on, a cancel must restore the images' names.
        attempt.sent = attempt.status.destination_written = true;
        auto& readers = attempt.readers.emplace();
        for (const auto& user : placement.readers)
            readers.push_back({user.host->host, {user.domain->uuid, user.disk->target}});
    }

    Decision cut_over(Decider& decider) const override {
        auto& attempt = decider.attempt();
        for (const auto& reader : attempt.readers.value()) {
            if (reader.status.outcome == CutoverOutcome::needs_attention)
                return decider.halt(reader.status.problem.value_or(Problem{}));
        }
        if (attempt.status.committed) return after_commit(decider);
        if (attempt.status.outcome == CutoverOutcome::backed_out) return back_out(decider);
        if (!attempt.status.problem) attempt.status.problem = failed_reader(attempt);
        // Settle the names before asking the readers: the source is never stale, and a reader's
        // host may be down for a long time.
        if (auto step = lead_cutover(decider)) return *step;
        return before_commit(decider);
    }

    bool compared(const MoveRecord& record) const override { return record.copy.compared; }
    std::string data_proof(std::string_view extent) const override {
        return fmt::format("{} compared, after the last guest's mirror was ready", extent);
    }
    bool source_stands_still() const override { return false; }
    std::string source_proof() const override {
        return "the guests only read it; size, snapshots and settings are as they were";
    }

private:
    static bool any_running(const Attempt& attempt) {
        return std::ranges::any_of(attempt.readers.value(), &Reader::running);
    }

    static std::optional<Problem> failed_reader(const Attempt& attempt) {
        for (const auto& reader : attempt.readers.value()) {
            if (reader.sent && !reader.running())
                return reader.status.problem.value_or(
                    Problem{code::changed, "a guest has switched"});
        }
        return std::nullopt;
    }

    /// Looks for new guests. Once the source is fenced, no other guest can open it.
    static std::optional<Problem> obstacle_after_fence(Decider& decider) {
        const auto placement = decider.placement();
        const auto& readers = decider.attempt().readers.value();
        for (const auto& user : placement.attachments) {
            const DiskRef disk{user.domain->uuid, user.disk->target};
            if (user.live() && std::ranges::count(readers, disk, &Reader::disk) == 0)
                return Problem{code::changed, "another guest opened the source"};
        }
        return obstacle_to_commit(decider, placement);
    }

    static Decision before_commit(Decider& decider) {
        auto& attempt = decider.attempt();
        if (decider.view.destination.naming != Naming::permanent) {
            if (!decider.view.name_taken) return decider.act(Action::publish_destination);
            attempt.status.problem = obstacle_to_commit(decider, {});
            return decider.act(Action::note);
        }
        for (auto& reader : attempt.readers.value()) {
            if (reader.status.awaiting) continue;
            reader.sent = true;
            return decider.act(Action::ask_readers);
        }
        if (decider.view.source.naming != Naming::temporary)
            return decider.act(Action::fence_source);
        if (!decider.view.hosts) return decider.act(Action::observe_hosts);
        attempt.status.problem = obstacle_after_fence(decider);
        if (attempt.status.problem) return decider.act(Action::note);
        if (!decider.record.copy.compared) return decider.act(Action::compare);
        attempt.status.proof = "compared";
        attempt.status.committed = true;
        // With a claim, the readers are told to pivot only once no rescuer can decide otherwise.
        attempt.request.terms.proceed = !attempt.claimed();
        return decider.act(Action::end_cutover);
    }

    static Decision back_out(Decider& decider) {
        auto& attempt = decider.attempt();
        attempt.request.abandon = true;
        if (any_running(attempt)) return decider.act(Action::ask_readers);
        for (const auto& reader : attempt.readers.value()) {
            if (reader.status.outcome != CutoverOutcome::switched) continue;
            return decider.halt({code::images_diverged,
                                 fmt::format("someone switched the guest {} to the copy by hand",
                                             reader.disk.domain),
                                 fmt::format("Both images are kept. Stop that guest, and run "
                                             "`poolshift recover {} --keep source`.",
                                             decider.record.id)});
        }
        return try_again(decider, attempt.status.problem.value());
    }

    /// A guest whose pivot failed cannot mirror again, since others now read the destination. It
    /// reads the same bytes from the source until it is restarted.
    static Decision after_commit(Decider& decider) {
        auto& attempt = decider.attempt();
        if (!attempt.request.terms.proceed) return decider.act(Action::end_cutover);
        if (any_running(attempt)) return decider.act(Action::ask_readers);
        if (!decider.view.hosts) return decider.act(Action::observe_hosts);
        for (const auto& user : attachments_of(decider.record.request.source, decider.hosts(),
                                               decider.view.clusters)) {
            if (!user.live()) continue;
            if (!attempt.repointed) return decider.act(Action::repoint);
            return decider.halt(
                {code::guest_left_behind,
                 to_string(user) + " could not be switched, and still reads the source"});
        }
        attempt.status.outcome = CutoverOutcome::switched;
        return decider.go(MoveState::verifying);
    }
};

}  // namespace

const MoveMethod& shared_method() {
    static const Shared method;
    return method;
}

}  // namespace poolshift
