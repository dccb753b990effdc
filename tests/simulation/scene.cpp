#include "tests/simulation/scene.hpp"

#include <fmt/core.h>

namespace poolshift::testing {

using std::chrono::seconds;

void Scene::note(std::string_view what) const {
    if (trace_) fmt::print(stderr, "    {}: {}\n", in_agent_ ? "agent" : "coordinator", what);
}

bool Scene::fault(std::uint64_t one_in) {
    if (faults_left_ == 0 || saves_faults_ ||
        !chance(steps_ - last_fault_ < 30 ? std::min<std::uint64_t>(one_in, 8) : one_in))
        return false;
    --faults_left_;
    last_fault_ = steps_;
    return true;
}

void Scene::inject(bool in_libvirt, bool agent_has_started) {
    const auto kind = below(18);
    note(fmt::format("! fault {}", kind));
    const auto soon = world_.now() + Millis(below(5000));
    if (kind < 3) throw Crash{};
    if (kind == 3) throw Error(code::unreachable, "timed out", "", Outcome::unknown);
    if (kind == 4) host_.down_until = soon;
    if (kind == 5) fill_a_disk(soon);
    if (kind == 6) change_snapshots(any_disk());
    if (kind == 7) (chance(2) ? cancel_ : depose_) = true;
    if (kind == 8 && !in_libvirt) stall(agent_has_started);
    if (kind > 13) return be_a_neighbour();
    if (kind > 8 && host_.alive()) meddle_with_guest(kind);
}

void Scene::strike_at_rare_moments() {
    if (qemu_dies_in_ > 0 && --qemu_dies_in_ == 0 && host_.alive()) {
        note("! QEMU dies after the resume");
        meddle_with_guest(9);
    }
    // In place, the volume's name changes images in a suspension of a few steps.
    const auto* named = ceph_.named(disks_.front().source);
    if (faults_left_ > 0 && in_agent_ && !starting_ && host_.paused && named != nullptr &&
        named != &ceph_.images.at(disks_.front().source_id) && chance(10)) {
        note("! the agent dies while the copy has the volume's name");
        --faults_left_;
        saves_faults_ = false;
        throw Crash{};
    }
    if (faults_left_ == 0 || !host_.alive() || !host_.paused || host_.lost ||
        ceph_.images.at(disks_.front().source_id).claim.find(R"("data":"switching")") ==
            std::string::npos ||
        !chance(40))
        return;
    note("! the guest is resumed at its commit point");
    --faults_left_;
    saves_faults_ = false;
    host_.paused = should_be_paused_ = false;
    qemu_dies_in_ = 2 + int(below(6));
}

void Scene::fill_a_disk(Time until) {
    const bool agents = in_agent_ && chance(2);
    (agents ? folder_.full_until : ceph_.full_until) = until;
    meddled_.filled_pool |= !agents;
    ceph_.full_pool = chance(2) ? PoolSpec{.name = "slow"} : fast_;
}

void Scene::stall(bool agent_has_started) {
    // An agent that is only starting knows of no suspension yet.
    const bool bounded = in_agent_ && !in_readers_agent_ && agent_has_started && !starting_ &&
                         host_.libvirtd_up() && !host_.lost;
    const auto faults = std::exchange(faults_left_, 0);
    stalling_ = true;
    for (int count = 0; count < 10; ++count) world_.sleep(Millis(200));
    stalling_ = false;
    faults_left_ = faults;
    if (bounded && host_.alive() && host_.paused && !should_be_paused_)
        throw Violation{"the guest stays suspended while Ceph stalls"};
}

void Scene::meddle_with_guest(std::uint64_t kind) {
    if (kind == 9 || kind == 10) {
        const bool clean = kind == 9 && chance(2);
        for (auto& disk : disks_) disk.note_qemus_end(clean);
        host_.kill_qemu(seconds(clean ? 0 : 30));
        restarts_ = kind == 10 || chance(2);
        meddled_.qemu_ended = true;
    } else if (kind == 11) {
        meddled_.aborted_job = true;
        host_.abort_any_job(any_disk().disk);
    } else if (host_.paused && !host_.lost) {
        host_.paused = should_be_paused_ = false;
    }
    // The whole host dies, and stays away for a while.
    if (kind != 10 || !in_agent_ || in_readers_agent_ || starting_) return;
    host_away_ = true;
    throw Crash{};
}

void Scene::be_a_neighbour() {
    const auto kind = below(5);
    note(fmt::format("! neighbour {}", kind));
    if (kind == 0 && !shared_ && host_.cover(any_disk().disk))
        neighbours_finish_ = world_.now() + Millis(below(5000));
    if (kind == 1 && host_.begin_backup()) neighbours_finish_ = world_.now() + Millis(below(5000));
    if (kind == 2) rename_own_image(any_disk());
    // libvirt cannot tell an agent that is about to suspend the guest of another's pause. Nor can
    // an agent whose disk is full note that its own suspension has ended.
    if (kind == 3 && !in_agent_ && world_.now() >= folder_.full_until && host_.alive() &&
        !host_.lost && host_.libvirtd_up() && !host_.paused)
        host_.paused = should_be_paused_ = true;
    if (kind != 4) return;
    const auto whose = below(3);
    (whose == 0   ? coordinators_clock_error_
     : whose == 1 ? rescuers_clock_error_
                  : ceph_.clock_error) += clock_error();
    meddled_.clocks_disagree = true;
}

void Scene::let_neighbours_finish() {
    if (world_.now() < neighbours_finish_) return;
    host_.backing_up = false;
    for (const auto& disk : disks_) {
        if (ceph_.named(FakeHost::cover_of(disk.disk)) == nullptr) continue;
        host_.uncover(disk.disk);
        // A backup cannot commit its snapshot while the guest is off.
        restarts_ |= !host_.alive();
    }
}

void Scene::write_once(Promises& disk) {
    if (shared_ || !host_.alive() || host_.paused) return;
    const auto block = below(disk.acknowledged.size());
    disk.note_write();
    // A zero is a discard, which can make a changed block look unchanged again.
    host_.write(disk.disk, block, disk.acknowledged.at(block) = chance(3) ? 0 : ++last_value_);
}

void Scene::note_resume_without_agent() {
    for (auto& disk : disks_) {
        write_once(disk);
        disk.check_name_is_not_stale();
    }
}

void Scene::rename_own_image(const Promises& disk) {
    auto& image = ceph_.images.at(disk.source_id);
    const ImageSpec fenced{image.pool, MoveNames(disk.move).fenced()};
    if (!ceph_.tombstones.contains(disk.source) || image.info.name != fenced.name ||
        std::ranges::count_if(ceph_.names,
                              [&](const auto& one) { return one.second == disk.source_id; }) != 1)
        return;
    meddled_.renamed_own_image = true;
    ceph_.names.erase(fenced);
    image.info.name = "renamed-" + disk.move;
    ceph_.names[{image.pool, image.info.name}] = disk.source_id;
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
    if (!shared_ && chance(3)) sources.push_back(ImageSpec::parse("slow/data"));
    return sources;
}

}  // namespace poolshift::testing
