#include "agents/host/level1/cutovers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "agents/host/level1/ender.hpp"
#include "agents/host/level1/forward.hpp"
#include "poolshift/model/codec.hpp"

namespace poolshift::agent::level1 {
namespace {

/// How long a record of an ended move stays, to refuse a request that was held up somewhere.
constexpr Millis memory_of_ended = std::chrono::days(7);
/// Longer than a list of unfinished moves can have been on its way.
constexpr Millis list_age = std::chrono::seconds(10);

bool holds_guest(const CutoverRecord& record) {
    return !record.at_rest() || record.status.outcome == CutoverOutcome::needs_attention;
}

std::function<void()> ending(const std::shared_ptr<Cutover>& cutover) {
    return [cutover] {
        end(*cutover);
        cutover->drop_storage();
    };
}

}  // namespace

Cutovers::Cutovers(const Host& host, Spawn spawn, std::function<void(const CutoverRecord&)> changed)
    : host_(host), spawn_(std::move(spawn)), changed_(std::move(changed)) {
    for (const auto& [name, content] : host.folder.read(cutover_file_prefix)) {
        try {
            const auto record = decode<CutoverRecord>(content);
            cutovers_[record.request.move] = make(record);
            changed_(record);
        } catch (const Error& error) {
            // Skipping it could leave a guest suspended, or on the wrong image, unnoticed.
            throw Error({error.code()}, fmt::format("the state file {}: {}", name, error.what()),
                        error.problem().remedy);
        }
    }
}

std::shared_ptr<Cutover> Cutovers::make(CutoverRecord record) {
    return std::make_shared<Cutover>(host_, std::move(record), changed_);
}

void Cutovers::recover() {
    std::unique_lock lock(mutex_);
    const auto loaded = cutovers_;
    lock.unlock();
    for (const auto& [move, cutover] : loaded) {
        if (!cutover->snapshot().at_rest()) spawn_(ending(cutover));
    }
}

std::optional<Problem> Cutovers::refusal(const CutoverRequest& request) const {
    if (request.abandon) return Problem{code::interrupted, "the cutover was called off"};
    if (stopping_) return Problem{code::busy, "the agent is stopping"};
    for (const auto& [move, cutover] : cutovers_) {
        const auto other = cutover->snapshot();
        if (holds_guest(other) && other.request.disk.domain == request.disk.domain)
            return Problem{code::busy, "the guest is in the cutover of move " + move};
    }
    return std::nullopt;
}

std::function<void()> Cutovers::admit(const CutoverRequest& request,
                                      const std::optional<Problem>& obstacle) {
    if (const auto known = cutovers_.find(request.move); known != cutovers_.end()) {
        auto record = known->second->snapshot();
        if (request.attempt < record.request.attempt ||
            (request.attempt > record.request.attempt && holds_guest(record))) {
            throw Error(code::conflict,
                        fmt::format("attempt {} of move {} is refused: this host is at attempt {}",
                                    request.attempt, request.move, record.request.attempt));
        }
        if (request.attempt == record.request.attempt) {
            if (request.abandon) known->second->abandon();
            known->second->set_bandwidth(request.bandwidth);
            if (record.status.outcome != CutoverOutcome::needs_attention ||
                request.look <= record.request.look)
                return {};
            record.request.look = request.look;
            record.status.outcome = CutoverOutcome::running;
            record.status.problem.reset();
            auto again = make(std::move(record));
            again->save();
            return ending(known->second = again);
        }
    }
    // A refusal is saved too, so that the same request cannot start later, unexpected.
    CutoverRecord record{.request = request};
    record.status.problem = obstacle ? obstacle : refusal(request);
    if (record.status.problem) record.status.outcome = CutoverOutcome::backed_out;
    const auto cutover = make(record);
    cutover->save();
    cutovers_[request.move] = cutover;
    if (record.at_rest()) return {};
    return [cutover] {
        go_forward(*cutover);
        ending(cutover)();
    };
}

CutoverStatus Cutovers::submit(const CutoverRequest& request, Millis longest_wait,
                               const std::optional<Problem>& obstacle) {
    check_move_id(request.move);
    std::unique_lock lock(mutex_);
    const auto work = admit(request, obstacle);
    const auto cutover = cutovers_.at(request.move);
    lock.unlock();
    if (work) spawn_(work);
    return cutover->await_outcome(longest_wait);
}

void Cutovers::prune(const std::vector<std::string>& unfinished) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(cutovers_, [&](const auto& entry) {
        auto record = entry.second->snapshot();
        const auto age = host_.clock.now() - record.updated;
        if (std::ranges::count(unfinished, entry.first) > 0 ||
            age < (holds_guest(record) ? list_age : memory_of_ended)) {
            return false;
        }
        // One that still holds its guest was forgotten by an operator.
        if (!record.at_rest()) {
            entry.second->forget();
            return false;
        }
        host_.folder.remove(cutover_file_prefix + entry.first);
        record.status.outcome = CutoverOutcome::backed_out;
        changed_(record);
        return true;
    });
}

void Cutovers::stop(Millis longest_wait) {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    const auto all = cutovers_;
    lock.unlock();
    const auto start = host_.clock.now();
    for (const auto deadline : {start + longest_wait / 4, start + longest_wait}) {
        for (const auto& [move, cutover] : all) {
            if (deadline == start + longest_wait ||
                cutover->snapshot().request.method == Method::mirror)
                cutover->abandon();
        }
        for (const auto& [move, cutover] : all)
            cutover->await_outcome(deadline - host_.clock.now());
    }
}

std::vector<CutoverRecord> Cutovers::holding() {
    const std::scoped_lock lock(mutex_);
    std::vector<CutoverRecord> records;
    for (const auto& [move, cutover] : cutovers_) {
        if (auto record = cutover->snapshot(); holds_guest(record))
            records.push_back(std::move(record));
    }
    return records;
}

}  // namespace poolshift::agent::level1
