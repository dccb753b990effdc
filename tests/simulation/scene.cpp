#include "tests/simulation/scene.hpp"

#include <fmt/core.h>

namespace poolshift::testing {

using std::chrono::seconds;

void Scene::note(std::string_view what) const {
    if (trace_) fmt::print(stderr, "    {}: {}\n", in_agent_ ? "agent" : "coordinator", what);
}

bool Scene::fault(std::uint64_t one_in) {
    if (faults_left_ == 0 ||
        !chance(steps_ - last_fault_ < 30 ? std::min<std::uint64_t>(one_in, 8) : one_in))
        return false;
    --faults_left_;
    last_fault_ = steps_;
    return true;
}

void Scene::inject(bool in_libvirt, bool agent_has_started) {
    const auto kind = below(14);
    note(fmt::format("! fault {}", kind));
    const auto soon = world_.now() + Millis(below(5000));
    if (kind < 3) throw Crash{};
    if (kind == 3) throw Error(code::unreachable, "timed out", "", Outcome::unknown);
    if (kind == 4) host_.down_until = soon;
    if (kind == 5) fill_a_disk(soon);
    if (kind == 6) change_snapshots(any_disk());
    if (kind == 7) (chance(2) ? cancel_ : depose_) = true;
    if (kind == 8 && !in_libvirt) stall(agent_has_started);
    if (kind > 8 && host_.alive()) meddle_with_guest(kind);
}

void Scene::fill_a_disk(Time until) {
    const bool agents = in_agent_ && chance(2);
    (agents ? folder_.full_until : ceph_.full_until) = until;
    ceph_.full_pool = {.name = chance(2) ? "slow" : "fast"};
}

void Scene::stall(bool agent_has_started) {
    // An agent that is only starting knows of no suspension yet.
    const bool bounded =
        in_agent_ && agent_has_started && !starting_ && host_.libvirtd_up() && !host_.lost;
    const auto faults = std::exchange(faults_left_, 0);
    for (int count = 0; count < 10; ++count) world_.sleep(Millis(200));
    faults_left_ = faults;
    if (bounded && host_.alive() && host_.paused && !should_be_paused_)
        throw Violation{"the guest stays suspended while Ceph stalls"};
}

void Scene::meddle_with_guest(std::uint64_t kind) {
    if (kind == 9 || kind == 10) {
        host_.kill_qemu(seconds(kind == 10 || chance(2) ? 30 : 0));
        restarts_ = kind == 10 || chance(2);
        meddled_.qemu_ended = true;
    } else if (kind == 11) {
        host_.abort_any_job(any_disk().disk);
    } else if (host_.paused && !host_.lost) {
        host_.paused = should_be_paused_ = false;
        meddled_.resumed = true;
    }
    // The whole host dies, and stays away for a while.
    if (kind != 10 || !in_agent_ || starting_) return;
    host_away_ = true;
    throw Crash{};
}

void Scene::change_snapshots(Promises& disk) {
    auto* image = ceph_.named(disk.source);
    if (image == nullptr || ceph_.names.at(disk.source) != disk.source_id) return;
    auto& snapshots = image->info.snapshots;
    disk.snapshots_changed = true;
    if (snapshots.empty() || chance(2)) {
        ceph_.snapshot(disk.source_id, fmt::format("new {}", steps_));
    } else if (const auto victim = snapshots.begin() + std::ptrdiff_t(below(snapshots.size()));
               !MoveNames::move_of(victim->name)) {
        image->snapshots.erase(victim->id);
        snapshots.erase(victim);
    }
}

std::vector<ImageSpec> Scene::choose_sources() {
    std::vector sources{ImageSpec::parse("slow/volume")};
    if (chance(3)) sources.push_back(ImageSpec::parse("slow/data"));
    return sources;
}

}  // namespace poolshift::testing
