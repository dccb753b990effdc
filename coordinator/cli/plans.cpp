// This file has the command `apply`, which runs a saved plan.

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/follow.hpp"
#include "poolshift/support/encoding.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::cli {
namespace {

constexpr std::size_t max_plan_bytes = 64 * mib;

BatchRequest saved_request(const std::string& file) {
    const auto text = decode_text(read_input(file, max_plan_bytes));
    constexpr auto remedy =
        "Save one with `--dry-run --format json`, from a command that makes a batch.";
    BatchPlan plan;
    try {
        plan = decode<BatchPlan>(text, Reading::reply);
    } catch (const Error& error) {
        throw Error(code::bad_request, file + " is not a plan: " + error.what(), remedy);
    }
    if (!plan.request) throw Error(code::bad_request, file + " is not the plan of a batch", remedy);
    // The leader needs no reasons, which would make a large plan too large a request.
    for (auto& entry : plan.entries) entry.reason.reset();
    plan.request->approved = plan.entries;
    return *plan.request;
}

}  // namespace

void add_plan_commands(Command& root, Session& session) {
    static std::string file;
    static bool dry_run = false;
    static WaitOptions waiting;
    auto apply =
        session.add(root, "apply", "Run a saved plan, without what has changed since",
                    [&] { return run_batch(session, saved_request(file), dry_run, waiting); });
    apply.text("FILE", "", "From `--dry-run --format json`; - for standard input", file).required();
    apply.flag("--dry-run", "Say what has changed since, and change nothing", dry_run);
    waiting.add_to(apply, true);
}

}  // namespace poolshift::cli
