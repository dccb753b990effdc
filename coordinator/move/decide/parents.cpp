// These deciders give clones a parent that has been proved equal to their own, with no copy.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/decide/decider.hpp"
#include "coordinator/move/plan/descendants.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

Decision before_the_change(Decider& decider) {
    const auto placement = decider.placement();
    if (decider.record.asked.cancel_requested || decider.view.source.naming != Naming::permanent ||
        (placement.refusal && !is_temporary(*placement.refusal)) ||
        any_is_open(decider.view.descendants, decider.hosts(), decider.view.clusters))
        return decider.act(Action::give_up_following);
    if (const auto why = placement.refusal ? placement.refusal : placement.delay)
        return decider.wait(*why);
    return decider.act(Action::change_parent);
}

/// A descendant that was opened just as the parent changed may read through either parent.
std::optional<Decision> await_descendants(Decider& decider) {
    auto& earlier = decider.record.route.earlier_readers;
    std::vector<std::string> present;
    for (const auto& one : decider.view.descendants) {
        const auto name = to_string(one.name);
        if (one.watchers.empty() && has_guest(one, decider.hosts(), decider.view.clusters))
            return decider.wait(
                {code::no_watcher,
                 fmt::format("a running guest names its descendant {}, and nothing has that open",
                             name)});
        if (earlier && std::ranges::find_first_of(one.watchers, *earlier) != one.watchers.end()) {
            return decider.wait(
                {code::source_in_use,
                 fmt::format("its descendant {} was opened as the parent changed, and may still "
                             "read the old one",
                             name),
                 "Run `poolshift reconnect --domain` for that image's guest, or close the image."});
        }
        present.insert(present.end(), one.watchers.begin(), one.watchers.end());
    }
    if (earlier || present.empty()) return std::nullopt;
    earlier = present;
    return decider.act(Action::note);
}

/// librbd opens a parent with no watch, and reads zeros once that is removed. A client that has
/// answered the notification reads its image's header again before its next request.
std::optional<Decision> await_clients(Decider& decider) {
    if (const auto delay = decider.placement().delay) return decider.wait(*delay);
    if (const auto& silent = decider.view.silent_watchers; !silent.empty()) {
        return decider.wait({code::unreachable,
                             join(silent) + " has not answered that the clone has another parent",
                             "Check whether its guest is stalled, or cut off from Ceph."});
    }
    if (auto step = await_descendants(decider)) return step;
    const auto& parent = decider.record.route.destination_parent.value().image;
    const auto& watchers = decider.view.source.watchers;
    decider.record.set_check(
        {"parent", true,
         fmt::format("the clone and its snapshots descend from the proved copy, with id {} in {}",
                     parent.id, to_string(parent.pool))});
    decider.record.set_check({"parent-readers", true,
                              (watchers.empty() ? "no client has the clone open"
                                                : join(watchers) + " has acknowledged that") +
                                  ", and none has had a descendant open since before"});
    return std::nullopt;
}

}  // namespace

Decision decide_following(Decider& decider) {
    const auto& record = decider.record;
    const auto& clone = decider.view.source.info;
    const auto parent = clone ? clone->parent : std::nullopt;
    if (parent && !decider.view.hosts) return decider.act(Action::observe_hosts);
    if (parent == record.route.source_parent) return before_the_change(decider);
    if (!record.cleanup.source_retired) {
        if (parent && parent != record.route.destination_parent)
            return decider.wait({code::changed, "its parent is neither the old one nor the copy",
                                 "Run `rbd info` on the clone."});
        if (auto step = parent ? await_clients(decider) : std::nullopt) return *step;
        return decider.act(Action::release_parent);
    }
    if (record.passed("parent")) return decider.go(MoveState::complete);
    return decider.fail(
        {code::changed, to_string(record.request.source) + " was flattened or removed meanwhile",
         "It no longer needs its old parent, unless `poolshift safe-to-delete` says so."});
}

Decision decide_proving(Decider& decider) {
    auto& record = decider.record;
    if (record.copy.compared) {
        record.set_check(
            {"data", true,
             fmt::format("{} has the same bytes as {}", to_string(record.route.destination.image),
                         to_string(record.request.source))});
        return decider.go(MoveState::complete);
    }
    if (record.asked.cancel_requested) return decider.go(MoveState::cancelled);
    if (!decider.view.source.info)
        return decider.fail({code::source_gone,
                             to_string(record.request.source) + " was removed meanwhile",
                             "Nothing is left to do for it."});
    return decider.act(Action::prove_copy);
}

}  // namespace poolshift
