#include "coordinator/move/decide/decider.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

/// Returns whether this problem's remedy already ends with `retry`, `recover` or `forget`.
bool says_how_to_end(const Problem& why) {
    return std::ranges::any_of(
        std::array{code::agent_contradicted, code::destination_gone, code::destination_renamed,
                   code::images_diverged, code::libvirt_wrong, code::overlay_written,
                   code::proof_failed, code::restored, code::source_gone},
        [&](Code code) { return why.code == code; });
}

}  // namespace

Decision Decider::act(Action action, Snapshot snapshot, StaleLock lock) const {
    return {record, action, std::move(snapshot), lock};
}

Decision Decider::go(MoveState state) {
    record.enter(state, context.now);
    return act(Action::note);
}

bool Decider::waited(Millis duration) const {
    return record.waiting && context.now - record.waiting_since >= duration;
}

Decision Decider::wait(Problem why) {
    if (waited(context.patience)) {
        why.message += fmt::format(" (for {})", format_duration(context.patience));
        return halt(std::move(why));
    }
    if (!record.waiting) record.waiting_since = context.now;
    record.waiting = std::move(why);
    return act(Action::wait);
}

Decision Decider::halt(Problem why) {
    if (!says_how_to_end(why))
        why.remedy = trim(fmt::format("{} Then run `poolshift retry {}`.", why.remedy, record.id));
    if (record.error && record.state == MoveState::backing_out) {
        why.message = fmt::format("{}; it was backing out because {:.300}", why.message,
                                  record.error->message);
    }
    record.error = std::move(why);
    return go(MoveState::needs_attention);
}

Decision Decider::back_out(Problem why) {
    if (!record.asked.cancel_requested) record.error = std::move(why);
    return go(MoveState::backing_out);
}

Decision Decider::fail(Problem why) {
    record.error = std::move(why);
    return go(MoveState::failed);
}

Decision Decider::park() {
    record.waiting.reset();
    return act(Action::park);
}

const ImageInfo& Decider::source() const { return view.source.info.value(); }
const ImageInfo& Decider::destination() const { return view.destination.info.value(); }
const std::vector<HostReport>& Decider::hosts() const { return view.hosts.value(); }
Attempt& Decider::attempt() { return record.attempt.value(); }

Placement Decider::placement() const {
    auto request = record.request;
    if (record.reopens()) request.reconnect = true;
    auto placed = place(request, record.route.destination.image, view.source.watchers, hosts(),
                        view.clusters);
    if (!placed.refusal) placed.refusal = view.source_unfit;
    if (!placed.refusal && view.source.info)
        placed.refusal = size_obstacle(record.request.source, source(), placed);
    if (!placed.delay && !placed.guest && view.source.info) {
        placed.delay = silent_guest(record.request.source,
                                    {source().layout, view.source_lock_owners,
                                     source().has_hidden_snapshots, context.permit.level},
                                    hosts());
    }
    return placed;
}

StaleLock Decider::lock_for(const ImageSpec& image) const {
    const auto attachments = attachments_of(image, hosts(), view.clusters);
    return unreachable_host(hosts()) || std::ranges::any_of(attachments, &Attachment::live)
               ? StaleLock::leave
               : StaleLock::take;
}

std::optional<Decision> Decider::clear_overlay() {
    if (!view.overlay_watchers) return std::nullopt;
    const auto name = to_string(record.overlay());
    if (!view.overlay_watchers->empty()) {
        return wait(
            {code::overlay_in_use,
             fmt::format("the overlay {} is open in {}", name, join(*view.overlay_watchers)),
             "Run `poolshift verify`."});
    }
    if (record.attempt && record.attempt->sent) {
        if (!view.hosts) return act(Action::observe_hosts);
        for (const auto& user : attachments_of(record.overlay(), hosts(), view.clusters)) {
            if (!user.live()) continue;
            return halt({code::overlay_in_use,
                         fmt::format("{} still names the overlay {}", to_string(user), name),
                         "That QEMU has lost it, and after a rescue can no longer write. End it "
                         "with `virsh destroy`."});
        }
    }
    return act(Action::remove_overlay);
}

std::optional<Decision> Decider::clear_fence() {
    if (!is_fenced(view.source.naming)) return std::nullopt;
    // A source with its own name must never have writes waiting in an overlay.
    if (auto step = clear_overlay()) return step;
    return act(Action::end_cutover);
}

std::optional<Decision> Decider::clear_work_snapshots() const {
    if (!view.source.info) return std::nullopt;
    for (const auto& snapshot : source().snapshots) {
        if (!record.names().owns_snapshot(snapshot.name)) continue;
        return view.hosts
                   ? act(Action::remove_work_snapshot, snapshot, lock_for(record.request.source))
                   : act(Action::observe_hosts);
    }
    return std::nullopt;
}

}  // namespace poolshift
