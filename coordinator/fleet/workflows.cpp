#include "coordinator/fleet/workflows.hpp"

#include "poolshift/model/codec.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

constexpr std::size_t most_workflows = 20'000;
constexpr std::size_t max_workflow_bytes = 2 * kib;
constexpr Millis longest_silence = std::chrono::hours(24);

}  // namespace

void Workflows::note(const Workflow& workflow, Time now) {
    if (workflow.name.empty() || workflow.lasts_ms <= Millis(0) ||
        workflow.lasts_ms > longest_silence || encode(workflow).size() > max_workflow_bytes) {
        throw Error(code::bad_request,
                    "a workflow has a `name`, a `lasts_ms` of up to a day, and at most 2 KiB");
    }
    const std::scoped_lock lock(mutex_);
    if (heard_.size() >= most_workflows) forget_silent(now);
    if (heard_.size() >= most_workflows && !heard_.contains(workflow.name))
        throw Error(code::busy, "20,000 workflows are known already");
    heard_[workflow.name] = {workflow, now + workflow.lasts_ms};
}

WorkflowList Workflows::list(Time now) {
    const std::scoped_lock lock(mutex_);
    forget_silent(now);
    WorkflowList all{.listening_ms = now - since_};
    for (const auto& [name, heard] : heard_) all.workflows.push_back(heard.first);
    return all;
}

Drivers Workflows::drivers(Clock& clock) {
    clock.sleep(std::max(Millis(), since_ + roll_call - clock.now()));
    return Drivers(list(clock.now()).workflows);
}

void Workflows::forget_silent(Time now) {
    std::erase_if(heard_, [&](const auto& entry) { return entry.second.second < now; });
}

}  // namespace poolshift
