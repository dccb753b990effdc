// No guest has the image open, so the coordinator fences the source and copies the rest itself.

#include <fmt/core.h>

#include "coordinator/move/methods/method.hpp"

namespace poolshift {
namespace {

class Offline : public MoveMethod {
public:
    std::optional<Decision> copy_ahead(Decider& decider) const override {
        return first_pass(decider);
    }

    /// Before the fence, which keeps guests from starting.
    std::optional<Decision> prepare(Decider& decider,
                                    const Placement& /*placement*/) const override {
        return next_pass(decider);
    }

    Decision cut_over(Decider& decider) const override {
        auto& status = decider.attempt().status;
        const auto naming = decider.view.source.naming;
        if (status.committed) {
            return decider.view.destination.naming == Naming::permanent
                       ? decider.go(MoveState::verifying)
                       : decider.act(Action::publish_destination);
        }
        if (naming == Naming::neither || !decider.view.source.info)
            return try_again(decider, {code::changed, "the source was renamed or removed"});
        if (decider.source().trashed)
            status.problem = Problem{code::changed, "the source was trashed"};
        if (status.problem)
            return naming == Naming::permanent ? try_again(decider, *status.problem)
                                               : decider.act(Action::unfence_source);
        if (naming != Naming::temporary) return decider.act(Action::fence_source);
        if (!decider.view.hosts) return decider.act(Action::observe_hosts);
        status.problem = obstacle(decider);
        if (status.problem) return decider.act(Action::note);
        if (status.seal.empty()) {
            status.destination_written = true;
            return decider.act(Action::copy_final);
        }
        if (!decider.record.copy.compared) return decider.act(Action::compare);
        status.committed = true;
        status.outcome = CutoverOutcome::switched;
        return decider.act(Action::publish_destination);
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
    static std::optional<Problem> obstacle(Decider& decider) {
        const auto placement = decider.placement();
        if (placement.guest) return Problem{code::changed, "a guest opened the source"};
        const auto problem = surprise(decider, placement);
        return problem ? problem : placement.refusal;
    }
};

}  // namespace

const MoveMethod& offline_method() {
    static const Offline method;
    return method;
}

}  // namespace poolshift
