#include "coordinator/fleet/upgrader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <csignal>
#include <thread>

#include "coordinator/fleet/issuer.hpp"
#include "coordinator/fleet/levels.hpp"
#include "poolshift/support/log.hpp"
#include "poolshift/support/process.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift {
namespace {

using Kind = RolloutStep::Kind;

/// No local shell sees the words. The values are plain all the same, since ssh runs a remote shell.
std::vector<std::string> command_for(std::vector<std::string> words, const Member& member,
                                     const std::string& target) {
    for (auto& word : words) {
        boost::replace_all(word, "{host}", Url::parse(member.url).host);
        boost::replace_all(word, "{name}", member.name);
        boost::replace_all(word, "{role}", name_of(member.role));
        boost::replace_all(word, "{version}", target);
    }
    return words;
}

void stop(Rollout& rollout, const std::string& why) {
    log::warning("upgrade", why);
    rollout = {rollout.target, true, "", std::nullopt,
               Problem{code::upgrade_failed, why,
                       "The command's output is in the leader's log. Mend that member, then run "
                       "`poolshift upgrade resume`."}};
}

}  // namespace

Upgrader::Upgrader(Journal& journal, Members& members, Clock& clock)
    : journal_(journal), members_(members), clock_(clock) {}

RolloutView Upgrader::view(const std::string& target) const {
    auto fleet = members_.status();
    RolloutView seen{target, fleet.leader, std::move(fleet.members)};
    for (const auto& move : journal_.moves.unfinished(&MoveRecord::has_attempt)) {
        if (move.stage() == MoveState::cutting_over)
            seen.cutting_over.merge(journal_.fleet.sharing_a_host(move.attempt->host));
    }
    return seen;
}

void Upgrader::change(const std::function<void(Rollout&)>& change) {
    journal_.fleet.modify([&](FleetRecord& fleet) {
        if (!fleet.rollout || fleet.rollout->done)
            throw Error(code::conflict, "no upgrade is under way",
                        "Use `poolshift upgrade start`.");
        change(*fleet.rollout);
    });
}

bool Upgrader::roll(const CoordinatorConfig& config) {
    const auto now = journal_.fleet.rollout();
    if (!now || now->done) return false;
    if (now->launched) await_member(*now, config.upgrade_timeout);
    if (now->launched || now->paused) return false;
    // A move looks for the hold after it has journalled its cutover, and the upgrader looks for
    // cutovers after it has journalled the hold. So one of the two sees the other.
    const auto step = next_step(view(now->target));
    const bool holds = step.kind == Kind::upgrade || step.kind == Kind::await_cutover;
    if (step.kind == Kind::upgrade && now->member == step.member) {
        launch(*now, config);
        return false;
    }
    change([&](Rollout& stored) {
        if (stored != *now) return;
        stored.member = holds ? step.member : "";
        stored.done = step.kind == Kind::done;
    });
    const auto deploying = step.kind == Kind::deploy ? step.member : "";
    if (std::exchange(deploying_, deploying) != deploying) deploying_since_ = clock_.now();
    if (!deploying.empty() && clock_.now() - deploying_since_ > config.upgrade_timeout) {
        change([&](Rollout& stored) {
            stop(stored, std::exchange(deploying_, "") + " did not write its files; see its log");
        });
    } else if (!deploying.empty()) {
        members_.ask_to_deploy(deploying);
    }
    return step.kind == Kind::step_down;
}

void Upgrader::launch(const Rollout& rollout, const CoordinatorConfig& config) {
    const auto member = journal_.fleet.member(rollout.member);
    bool wanted = false;
    change([&](Rollout& stored) {
        wanted = member && stored == rollout;
        if (wanted) stored.launched = clock_.now();
    });
    if (!wanted) return;
    log::info("upgrade", fmt::format("upgrading {} to {}", rollout.member, rollout.target));
    try {
        process_ = spawn(command_for(config.upgrade_command, *member, rollout.target));
    } catch (const std::system_error& error) {
        return change([&](Rollout& stored) {
            stop(stored, "cannot run `upgrade_command`: " + error.code().message());
        });
    }
    std::packaged_task<std::string(pid_t)> task(failure_of);
    failure_ = task.get_future();
    std::thread(std::move(task), process_).detach();
}

/// A new leader does not run the command again, since its predecessor's may still be running.
void Upgrader::await_member(const Rollout& rollout, Millis timeout) {
    const bool late = clock_.now() - *rollout.launched > timeout;
    std::string failure;
    if (failure_.valid()) {
        if (failure_.wait_for(Millis(0)) == std::future_status::ready) {
            failure = failure_.get();
        } else if (late) {
            kill(-process_, SIGTERM);
            failure_ = {};
            failure = "did not end within " + format_duration(timeout);
        } else {
            return;
        }
    }
    const auto members = members_.status().members;
    const auto member = std::ranges::find(members, rollout.member, &MemberStatus::name);
    change([&](Rollout& stored) {
        if (!failure.empty()) {
            stop(stored, fmt::format("the command for {} {}", rollout.member, failure));
        } else if (member == members.end() ||
                   (member->online && member->version == rollout.target)) {
            stored = {stored.target, stored.paused};
        } else if (late) {
            stop(stored, fmt::format("{} did not come back on {} within {}", rollout.member,
                                     rollout.target, format_duration(timeout)));
        }
    });
}

void Upgrader::start(const std::string& target, const CoordinatorConfig& config) {
    constexpr std::size_t longest = 64;
    if (!is_plain(target, ".+~-") || target.size() > longest || target[0] < '0' ||
        target[0] > '9') {
        throw Error(code::bad_request, fmt::format("'{:.100}' is not a version", target),
                    "Give it as `poolshift --version` prints it, such as 0.1.0.");
    }
    const auto members = journal_.fleet.members();
    if (config.upgrade_command.empty() &&
        std::size_t(std::ranges::count(members, target, &Member::version)) != members.size()) {
        throw Error(code::no_upgrade_command,
                    "the leader's configuration has no `upgrade_command`");
    }
    journal_.fleet.modify([&](FleetRecord& fleet) {
        const auto& old = fleet.rollout;
        if (old && !old->done && (!old->paused || old->launched)) {
            if (old->target == target) return;
            throw Error(code::conflict, "an upgrade to " + old->target + " is under way",
                        "Pause it, and let its present step end.");
        }
        fleet.rollout = Rollout{target};
    });
}

void Upgrader::pause(bool paused) {
    change([&](Rollout& stored) {
        stored.paused = paused;
        if (!paused) stored.error.reset();
        if (!stored.launched) stored.member.clear();
    });
}

UpgradeStatus Upgrader::status() const {
    const auto now = journal_.fleet.rollout();
    if (!now) return {};
    if (now->done) return {UpgradeState::done, now->target};
    const auto seen = view(now->target);
    const auto step = next_step(seen);
    UpgradeStatus status{UpgradeState::running,
                         now->target,
                         now->launched ? "upgrading " + now->member : step.text,
                         {},
                         now->error};
    if (!now->launched && step.kind == Kind::blocked) status.state = UpgradeState::blocked;
    if (now->paused) status.state = now->error ? UpgradeState::stopped : UpgradeState::paused;
    for (const auto& member : seen.members) {
        if (!is_upgraded(member, now->target)) status.remaining.push_back(member.name);
    }
    return status;
}

LevelStatus Upgrader::level_status() const {
    const auto levels = journal_.levels.get();
    LevelStatus status{levels.writing, levels.downgrading(), levels.settled()};
    if (levels.settled()) return status;
    status.waiting_for = members_.not_rewritten_for(levels.generation);
    const auto stays_at_3 = [&](const MoveRecord& move) {
        return levels.writing == 2 && (move.work() != Work::move ||
                                       (move.attempt && move.attempt->request.terms.tombstone));
    };
    for (const auto& move : journal_.moves.unfinished(stays_at_3))
        status.waiting_for.push_back((move.attempt ? "the cutover of move " : "the job ") +
                                     move.id);
    if (rewritten_for_ != levels.generation) status.waiting_for.emplace_back("the journal");
    if (!key_follows_level(journal_.fleet)) status.waiting_for.emplace_back("the authority's key");
    return status;
}

void Upgrader::settle_level() {
    const auto levels = journal_.levels.get();
    if (levels.settled()) return;
    if (rewritten_for_ != levels.generation) journal_.levels.rewrite_records();
    rewritten_for_ = levels.generation;
    journal_.levels.change(
        [&](const FleetLevel& now) {
            return level_status().waiting_for.empty() ? settled(now) : now;
        },
        clock_.now());
}

}  // namespace poolshift
