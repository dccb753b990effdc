#include "agents/host/cutover/cutovers.hpp"

#include <fmt/core.h>

#include "agents/host/cutover/ender.hpp"
#include "agents/host/cutover/forward.hpp"
#include "poolshift/model/codec.hpp"

namespace poolshift::agent {
namespace {

/// The coordinator's list of unfinished moves cannot be this old when it arrives.
constexpr Millis list_age = std::chrono::seconds(10);
constexpr std::size_t most_disks = 256;

bool has_move(const CutoverRecord& record, const std::string& move) {
    return std::ranges::any_of(record.disks,
                               [&](const DiskRecord& disk) { return disk.request.move == move; });
}

/// Returns the record as backed out. The cutover must not have changed anything yet.
CutoverRecord refused(CutoverRecord record, const Problem& why) {
    record.phase = Phase::ended;
    for (auto& disk : record.disks)
        disk.status = {.outcome = CutoverOutcome::backed_out, .problem = why};
    return record;
}

/// Returns the record with no disk that needs attention, so that each is looked at again.
CutoverRecord woken(CutoverRecord record) {
    for (auto& disk : record.disks) {
        if (disk.status.outcome != CutoverOutcome::needs_attention) continue;
        disk.status.outcome = CutoverOutcome::running;
        disk.status.problem.reset();
    }
    return record;
}

}  // namespace

Cutovers::Cutovers(const Host& host, Spawn spawn, Cutover::OnSaved changed)
    : host_(host), spawn_(std::move(spawn)), changed_(std::move(changed)) {
    for (const auto& [name, content] : host.folder.read(cutover_file_prefix)) {
        try {
            const auto record = decode<CutoverRecord>(content);
            cutovers_.push_back(
                std::make_shared<Cutover>(host_, record, record.run.has_value(), changed_));
            if (record.phase != Phase::ended) changed_(record);
        } catch (const Error& error) {
            // Skipping the file could leave a guest suspended, or on an overlay, unnoticed.
            throw Error({error.code()}, fmt::format("the state file {}: {}", name, error.what()),
                        error.problem().remedy);
        }
    }
}

void Cutovers::run(const Shared& cutover) {
    spawn_([cutover] {
        go_forward(*cutover);
        end(*cutover);
        cutover->drop_storage();
    });
}

void Cutovers::recover() {
    std::unique_lock lock(mutex_);
    const auto loaded = cutovers_;
    lock.unlock();
    for (const auto& cutover : loaded) {
        const auto record = cutover->snapshot();
        if (record.phase != Phase::joining && !record.at_rest()) run(cutover);
    }
}

std::optional<Cutovers::Place> Cutovers::find(const CutoverRequest& request) {
    std::optional<Place> found;
    for (auto cutover = cutovers_.begin(); cutover != cutovers_.end(); ++cutover) {
        const auto record = (*cutover)->snapshot();
        for (std::size_t index = 0; index < record.disks.size(); ++index) {
            const auto& known = record.disks[index].request;
            if (known.move != request.move || known.disk.domain != request.disk.domain) continue;
            if (known.attempt == request.attempt) found = {cutover, index};
            if (known.attempt <= request.attempt) continue;
            throw Error(code::conflict,
                        fmt::format("attempt {} of move {} is refused: this host is at attempt {}",
                                    request.attempt, request.move, known.attempt));
        }
    }
    return found;
}

void Cutovers::replace(Shared& cutover, CutoverRecord record, bool recovered) {
    const auto next = std::make_shared<Cutover>(host_, std::move(record), recovered, changed_);
    next->save();
    cutover = next;
}

Cutovers::Place Cutovers::admit(const CutoverRequest& request) {
    std::optional<Problem> obstacle;
    if (stopping_) obstacle = Problem{code::busy, "the agent is stopping"};
    if (request.abandon) obstacle = Problem{code::interrupted, "the cutover was called off"};
    for (auto cutover = cutovers_.begin(); !obstacle && cutover != cutovers_.end(); ++cutover) {
        auto record = (*cutover)->snapshot();
        if (record.phase == Phase::ended || record.domain() != request.disk.domain) continue;
        if (record.phase == Phase::joining && has_move(record, request.move)) {
            // A rescuer ended the move's earlier attempt while that was waiting for other disks.
            replace(*cutover, refused(record, {code::busy, "the cutover was called off"}), false);
            continue;
        }
        if (record.phase == Phase::joining && !request.terms.shared &&
            request.reopens() == record.disks.at(0).request.reopens() &&
            record.disks.size() < most_disks) {
            const auto index = record.disks.size();
            record.disks.push_back({request});
            replace(*cutover, std::move(record), false);
            return {cutover, index};
        }
        obstacle = Problem{
            code::busy, "the guest is in the cutover of move " + record.disks.at(0).request.move};
    }
    // A refusal is saved too, so that the same request cannot start later, unexpected.
    const CutoverRecord record{.disks = {{request}}};
    Shared made;
    replace(made, obstacle ? refused(record, *obstacle) : record, false);
    return {cutovers_.insert(cutovers_.end(), made)};
}

bool Cutovers::follow(const Place& place, const CutoverRequest& request) {
    auto& cutover = *place.cutover;
    auto record = cutover->snapshot();
    if (record.phase == Phase::joining) {
        const auto has_joined = [&](const auto& move) { return has_move(record, move); };
        if (request.abandon || stopping_) {
            replace(cutover, refused(record, {code::busy, "the cutover was called off"}), false);
        } else if (std::ranges::all_of(request.terms.together, has_joined)) {
            record.phase = Phase::starting;
            replace(cutover, std::move(record), false);
            return true;
        }
        return false;
    }
    // A cancel raises `look` as a retry does, but gives no permission to save the guest.
    const bool cancels = request.abandon && !cutover->latest_request(place.disk).abandon;
    cutover->update_request(place.disk, request);
    auto& asked = record.disks.at(place.disk);
    if (!record.at_rest() || record.phase == Phase::ended || request.look <= asked.request.look)
        return false;
    asked.request.look = request.look;
    asked.request.abandon = request.abandon;
    for (const auto& disk : record.disks) {
        if (disk.status.outcome == CutoverOutcome::needs_attention && !cancels &&
            disk.status.problem.value_or(Problem{}).code == code::libvirt_wrong)
            record.may_save = true;
    }
    replace(cutover, woken(std::move(record)), true);
    return true;
}

Cutovers::Shared Cutovers::wake_earlier_attempt(const CutoverRequest& request) {
    for (auto& cutover : cutovers_) {
        auto record = cutover->snapshot();
        if (record.phase == Phase::ended || !record.at_rest() || !has_move(record, request.move))
            continue;
        replace(cutover, woken(std::move(record)), true);
        return cutover;
    }
    return nullptr;
}

CutoverStatus Cutovers::submit(const CutoverRequest& request, Millis longest_wait) {
    check_move_id(request.move);
    std::unique_lock lock(mutex_);
    const auto known = find(request);
    const auto place = known ? *known : admit(request);
    const bool starts = follow(place, request);
    const auto cutover = *place.cutover;
    const auto earlier = known ? nullptr : wake_earlier_attempt(request);
    lock.unlock();
    if (earlier) run(earlier);
    if (starts) run(cutover);
    return cutover->await_outcome(place.disk, longest_wait);
}

void Cutovers::prune(const std::vector<std::string>& unfinished) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(cutovers_, [&](const Shared& cutover) {
        auto record = cutover->snapshot();
        if (host_.clock.now() - record.updated < list_age ||
            std::ranges::any_of(
                unfinished, [&](const auto& move) { return has_move(record, move); }))
            return false;
        // If the cutover is still at work, an operator has run `forget` on its moves.
        if (!record.at_rest() && record.phase != Phase::joining) {
            cutover->forget();
            return false;
        }
        host_.folder.remove(cutover->file());
        if (std::exchange(record.phase, Phase::ended) != Phase::ended) changed_(record);
        return true;
    });
}

void Cutovers::stop(Millis longest_wait) {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    auto running = cutovers_;
    lock.unlock();
    std::erase_if(running,
                  [](const Shared& one) { return one->snapshot().phase == Phase::joining; });
    const auto start = host_.clock.now();
    for (const auto& cutover : running) {
        // A mirror may take hours, holds nothing back meanwhile, and goes on after the restart.
        if (cutover->snapshot().phase != Phase::mirroring)
            cutover->await_outcome(0, start + longest_wait / 4 - host_.clock.now());
    }
    std::erase_if(running, [](const Shared& one) {
        const auto record = one->snapshot();
        return record.phase == Phase::mirroring && !record.suspended_at;
    });
    for (const auto& cutover : running) cutover->abandon();
    for (const auto& cutover : running)
        cutover->await_outcome(0, start + longest_wait - host_.clock.now());
}

std::vector<CutoverRecord> Cutovers::holding() {
    const std::scoped_lock lock(mutex_);
    std::vector<CutoverRecord> records;
    for (const auto& cutover : cutovers_) {
        if (auto record = cutover->snapshot(); record.phase != Phase::ended)
            records.push_back(std::move(record));
    }
    return records;
}

}  // namespace poolshift::agent
