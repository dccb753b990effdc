// No guest has the image open, so the coordinator fences the source and copies the rest itself.

#include <fmt/core.h>

#include "coordinator/move/methods/method.hpp"

namespace poolshift {
namespace {

class Offline : public MoveMethod {
public:
    std::optional<Decision> copy_ahead(Turn& turn) const override { return first_pass(turn); }

    /// Before the fence, which keeps guests from starting.
    std::optional<Decision> prepare(Turn& turn, const Placement& /*placement*/) const override {
        return next_pass(turn);
    }

    Decision cut_over(Turn& turn) const override {
        auto& status = turn.attempt().status;
        const auto naming = turn.view.source.naming;
        if (status.committed) {
            return turn.view.destination.naming == Naming::usual
                       ? turn.go(MoveState::verifying)
                       : turn.act(Action::publish_destination);
        }
        if (naming == Naming::neither || !turn.view.source.info)
            return try_again(turn, {"changed", "the source was renamed or removed"});
        if (status.problem)
            return naming == Naming::usual ? try_again(turn, *status.problem)
                                           : turn.act(Action::unfence_source);
        if (naming != Naming::temporary) return turn.act(Action::fence_source);
        if (!turn.view.hosts) return turn.act(Action::observe_hosts);
        status.problem = obstacle(turn);
        if (status.problem) return turn.act(Action::note);
        if (status.seal.empty()) {
            status.destination_written = true;
            return turn.act(Action::copy_final);
        }
        if (!turn.record.copy.compared) return turn.act(Action::compare);
        status.committed = true;
        status.outcome = CutoverOutcome::switched;
        return turn.act(Action::publish_destination);
    }

    bool compared(const MoveRecord& record) const override { return record.copy.compared; }
    std::string data_proof(std::string_view extent) const override {
        return fmt::format("{} compared, at the version that it has with the source fenced",
                           extent);
    }
    std::string source_proof() const override { return unchanged_versions; }

private:
    /// Looked at after the fence, and again before the commit. A guest that opened the source just
    /// before the fence is active in libvirt by then, even if it has no watch yet.
    static std::optional<Problem> obstacle(Turn& turn) {
        const auto placement = turn.placement();
        if (placement.guest) return Problem{"changed", "a guest opened the source"};
        const auto problem = surprise(turn, placement);
        return problem ? problem : placement.refusal;
    }
};

}  // namespace

const MoveMethod& offline_method() {
    static const Offline method;
    return method;
}

}  // namespace poolshift
