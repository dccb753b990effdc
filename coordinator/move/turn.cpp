#include "coordinator/move/turn.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/model/text.hpp"

namespace poolshift {

Decision Turn::act(Action action, Snapshot snapshot, StaleLock lock) const {
    return {record, action, std::move(snapshot), lock};
}

Decision Turn::go(MoveState state) {
    record.enter(state, moment.now);
    return act(Action::note);
}

bool Turn::waited(Millis duration) const {
    return record.waiting && moment.now - record.waiting_since >= duration;
}

Decision Turn::wait(Problem why) {
    if (waited(moment.patience)) {
        why.message += fmt::format(" (for {})", format_duration(moment.patience));
        return halt(std::move(why));
    }
    if (!record.waiting) record.waiting_since = moment.now;
    record.waiting = std::move(why);
    return act(Action::wait);
}

Decision Turn::halt(Problem why) {
    if (why.remedy.find("poolshift retry") == std::string::npos &&
        why.remedy.find("poolshift forget") == std::string::npos &&
        why.remedy.find("poolshift recover") == std::string::npos) {
        why.remedy = trim(fmt::format("{} Then run `poolshift retry {}`.", why.remedy, record.id));
    }
    if (record.error && record.state == MoveState::backing_out) {
        why.message = fmt::format("{}; it was backing out because {:.300}", why.message,
                                  record.error->message);
    }
    record.error = std::move(why);
    return go(MoveState::needs_attention);
}

Decision Turn::back_out(Problem why) {
    if (!record.cancel_requested) record.error = std::move(why);
    return go(MoveState::backing_out);
}

Decision Turn::park() {
    if (auto step = clear_throttle()) return *step;
    record.waiting.reset();
    // The rounds so far say nothing of how the source will change by then.
    record.copy.rounds = std::min(record.copy.rounds, record.copy.round.empty() ? 0 : 1);
    return act(Action::park);
}

const ImageInfo& Turn::source() const { return view.source.info.value(); }
const ImageInfo& Turn::destination() const { return view.destination.info.value(); }
const std::vector<HostReport>& Turn::hosts() const { return view.hosts.value(); }
Attempt& Turn::attempt() { return record.attempt.value(); }

Placement Turn::placement() const {
    return place(record.request, record.route.destination.image, source(), view.source.watchers,
                 hosts(), view.clusters, moment.permit.level);
}

bool Turn::can_repeat_proof() const {
    return (record.attempt && record.attempt->request.terms) || record.copy.base == no_snapshot ||
           source().snapshot(record.copy.base) != nullptr;
}

StaleLock Turn::lock_for(const ImageSpec& image) const {
    const auto attachments = attachments_of(image, hosts(), view.clusters);
    return unreachable_host(hosts()) || std::ranges::any_of(attachments, &Attachment::live)
               ? StaleLock::leave
               : StaleLock::take;
}

std::optional<Decision> Turn::clear_overlay() {
    if (!view.overlay_watchers) return std::nullopt;
    const auto name = to_string(record.overlay());
    if (!view.overlay_watchers->empty()) {
        return wait(
            {"overlay-in-use",
             fmt::format("the overlay {} is open in {}", name, join(*view.overlay_watchers)),
             "Run `poolshift verify`."});
    }
    if (record.attempt && record.attempt->sent) {
        if (!view.hosts) return act(Action::observe_hosts);
        if (const auto users = attachments_of(record.overlay(), hosts(), view.clusters);
            !users.empty()) {
            return halt(
                {"overlay-in-use",
                 fmt::format("{} still names the overlay {}", to_string(users.front()), name),
                 "Correct that XML."});
        }
    }
    return act(Action::remove_overlay);
}

std::optional<Decision> Turn::clear_fence() {
    if (!is_fenced(view.source.naming)) return std::nullopt;
    // A source with its own name must never have writes waiting in an overlay.
    if (auto step = clear_overlay()) return step;
    return act(Action::unfence_source);
}

std::optional<Decision> Turn::clear_work_snapshots(SnapshotId keep) const {
    if (!view.source.info) return std::nullopt;
    for (const auto& snapshot : source().snapshots) {
        if (snapshot.id == keep || !record.names().owns_snapshot(snapshot.name)) continue;
        return view.hosts
                   ? act(Action::remove_work_snapshot, snapshot, lock_for(record.request.source))
                   : act(Action::observe_hosts);
    }
    return std::nullopt;
}

std::optional<Decision> Turn::clear_throttle() const {
    if (!record.throttle) return std::nullopt;
    return act(view.hosts ? Action::unthrottle : Action::observe_hosts);
}

}  // namespace poolshift
