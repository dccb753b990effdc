// No guest has the image open, so the coordinator fences the source and copies the rest itself.

#include <fmt/core.h>

#include "coordinator/move/decide/methods/method.hpp"

namespace poolshift {
namespace {

class Offline : public MoveMethod {
public:
    std::optional<Decision> copy_ahead(Decider& decider) const override {
        return first_pass(decider);
    }

    /// Copies all that it can before the fence, since no guest can start on a fenced source.
    std::optional<Decision> prepare(Decider& decider,
                                    const Placement& /*placement*/) const override {
        return next_pass(decider);
    }

    Decision cut_over(Decider& decider) const override {
        auto& status = decider.attempt().status;
        if (status.outcome == CutoverOutcome::backed_out)
            return try_again(decider, status.problem.value_or(Problem{}));
        // A record of version 0.2 says `switched` before the destination has its name.
        if (status.outcome == CutoverOutcome::switched &&
            decider.view.destination.naming == Naming::permanent)
            return decider.go(MoveState::verifying);
        if (status.committed) return decider.act(Action::end_cutover);
        if (auto step = lead_cutover(decider)) return *step;
        if (decider.view.source.naming != Naming::temporary)
            return decider.act(Action::fence_source);
        if (!decider.view.hosts) return decider.act(Action::observe_hosts);
        status.problem = obstacle(decider);
        if (status.problem) return decider.act(Action::note);
        if (status.proof.empty()) {
            status.destination_written = true;
            return decider.act(Action::copy_final);
        }
        if (!decider.record.copy.compared) return decider.act(Action::compare);
        status.committed = true;
        return decider.act(Action::end_cutover);
    }

    bool compared(const MoveRecord& record) const override { return record.copy.compared; }
    std::string data_proof(std::string_view extent) const override {
        return fmt::format("{} compared, at the version that it has with the source fenced",
                           extent);
    }
    std::string source_proof() const override { return unchanged_versions; }

private:
    /// Runs after the fence, and again before the commit point. A guest that opened the source just
    /// before the fence is active in libvirt by then, even if it has no watch yet.
    static std::optional<Problem> obstacle(Decider& decider) {
        const auto placement = decider.placement();
        if (placement.guest) return Problem{code::changed, "a guest opened the source"};
        const auto problem = obstacle_to_commit(decider, placement);
        return problem ? problem : placement.refusal;
    }
};

}  // namespace

const MoveMethod& offline_method() {
    static const Offline method;
    return method;
}

}  // namespace poolshift
