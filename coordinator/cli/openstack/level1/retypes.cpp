#include "coordinator/cli/openstack/level1/retypes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "coordinator/cli/describe.hpp"
#include "coordinator/cli/openstack/obstacles.hpp"
#include "coordinator/cli/progress.hpp"
#include "coordinator/cli/table.hpp"

namespace poolshift::cli::openstack::level1 {
namespace {

/// Each takes its destination's quota from its start.
constexpr std::size_t at_once = 4;
constexpr Millis poll_interval{1000};

class Retypes {
public:
    Retypes(Session& session, const RetypeRequest& request)
        : session_(session),
          type_(cloud_.type(request.batch.move.type).name),
          backends_(cloud_.backends()) {
        std::set<std::string> seen;
        for (const auto& id : request.volumes) {
            if (seen.insert(id).second) add(id, [&] { return cloud_.volume(id); });
        }
        if (request.from_type.empty()) return;
        const auto from = cloud_.type(request.from_type).name;
        for (const auto& volume : cloud_.volumes()) {
            if (volume.type == from && !not_a_users(volume) && seen.insert(volume.id).second)
                add(volume.id, [&] { return volume; });
        }
    }

    /// False if it ran out of time.
    bool run(Time deadline) {
        for (Progress progress; real_clock().now() < deadline; real_clock().sleep(poll_interval)) {
            const auto moves = session_.get<JobList>("/v1/moves?limit=200").moves;
            for (auto& one : all_) {
                if (one.state == EntryState::unfinished) look_at(one, moves);
            }
            for (auto& one : all_) {
                if (one.state == EntryState::planned && count(EntryState::unfinished) < at_once)
                    start(one, moves);
            }
            if (count(EntryState::planned) + count(EntryState::unfinished) == 0) return true;
            progress.show(as_batch(moves));
        }
        return false;
    }

    int report() const {
        std::vector<Row> rows{{"VOLUME", "STATE", "MOVE", "REASON"}};
        for (const auto& one : all_) {
            rows.push_back({one.volume, std::string(name_of(one.state)), one.move,
                            one.reason ? one.reason->message + ". " + one.reason->remedy : ""});
        }
        session_.print(encode(RetypeReport{all_}), table(rows));
        return count(EntryState::refused) + count(EntryState::failed) +
                           count(EntryState::cancelled) >
                       0
                   ? failed
                   : done;
    }

private:
    std::size_t count(EntryState state) const {
        return std::size_t(std::ranges::count(all_, state, &Retype::state));
    }

    /// Cinder accepts each of these, and then does nothing or does harm.
    void check(const Volume& volume) {
        if (const auto problem = obstacle(volume, backends_)) throw Error(*problem);
        if (volume.encrypted) throw Error(code::encrypted, "it is encrypted");
        if (volume.attachments.size() > 1)
            throw Error(code::several_guests, "it has several attachments", "Detach all but one.");
        for (const auto& attachment : volume.attachments) {
            const auto status =
                attachment.server.empty() ? "not Nova's" : cloud_.server(attachment.server).status;
            if (status == "ACTIVE" || status == "PAUSED") continue;
            throw Error(
                code::server_stopped,
                fmt::format(
                    "its server {} is {}, and Nova swaps only under a running or paused one",
                    attachment.server, status));
        }
    }

    template <class Fetch>
    void add(const std::string& id, const Fetch& fetch) {
        auto& one = all_.emplace_back(Retype{id});
        try {
            const auto volume = fetch();
            if (volume.type == type_ && !volume.migrating()) {
                one.state = EntryState::skipped;
            } else {
                check(volume);
            }
        } catch (const Error& error) {
            if (error.outcome() == Outcome::unknown) throw;
            one = {id, EntryState::refused, "", error.problem()};
        }
    }

    void start(Retype& one, const std::vector<Job>& moves) {
        try {
            // Hours may have passed since the first look.
            check(cloud_.volume(one.volume));
            newest_before_[one.volume] = moves.empty() ? "" : moves.front().id;
            cloud_.retype(one.volume, type_);
            one.state = EntryState::unfinished;
        } catch (const Error& error) {
            one = {one.volume, EntryState::refused, "", error.problem()};
        }
    }

    void look_at(Retype& one, const std::vector<Job>& moves) {
        for (const auto& job : moves) {
            const auto details = job.hand_over.value_or(HandOver{}).details;
            const auto volume = details.find("volume");
            if (one.move.empty() && job.id > newest_before_[one.volume] &&
                volume != details.end() && volume->second == one.volume)
                one.move = job.id;
        }
        const auto job = one.move.empty() ? Job{} : session_.get<Job>(route_of(one.move));
        if (job.state == MoveState::needs_attention) {
            one = {one.volume, EntryState::failed, one.move, job.error};
            return;
        }
        Volume volume;
        try {
            volume = cloud_.volume(one.volume);
        } catch (const Error& error) {
            if (error.outcome() == Outcome::known)
                one = {one.volume, EntryState::failed, one.move, error.problem()};
            return;
        }
        if (volume.migrating()) return;
        one.state = volume.type == type_                ? EntryState::complete
                    : job.state == MoveState::cancelled ? EntryState::cancelled
                                                        : EntryState::failed;
        if (one.state == EntryState::failed)
            one.reason =
                job.error.value_or(Problem{code::openstack, "Cinder left it as " + volume.type,
                                           "See the logs of cinder-volume and nova-compute."});
    }

    Batch as_batch(const std::vector<Job>& moves) {
        Batch batch{.id = "Cinder",
                    .counts = {all_.size(), count(EntryState::complete), count(EntryState::skipped),
                               count(EntryState::refused), count(EntryState::failed),
                               count(EntryState::cancelled)}};
        for (const auto& job : moves) {
            if (std::ranges::count(all_, job.id, &Retype::move) == 0) continue;
            batch.bytes_copied += job.bytes_copied;
            batch.bytes_to_copy += job.bytes_to_copy;
            batch.bytes_done += has_ended(job.state)
                                    ? job.bytes_to_copy
                                    : std::min(job.bytes_copied, job.bytes_to_copy);
            if (!has_ended(job.state)) batch.active.push_back(job);
        }
        return batch;
    }

    Session& session_;
    Cloud cloud_;
    std::string type_;
    std::map<std::string, Backend> backends_;
    std::vector<Retype> all_;
    std::map<std::string, std::string> newest_before_;
};

}  // namespace

int retype(Session& session, const RetypeRequest& request) {
    if (request.batch != BatchRequest{.move = {.type = request.batch.move.type}} ||
        request.waiting.detach || !request.backend.empty()) {
        throw Error(code::needs_level_2,
                    "at level 1, a retype through Cinder takes only --dry-run and --timeout");
    }
    Retypes retypes(session, request);
    const bool ended = request.dry_run || retypes.run(request.waiting.deadline());
    const int status = retypes.report();
    if (ended) return status;
    complain("the retypes that Cinder has go on, and the others were not started");
    return timed_out;
}

}  // namespace poolshift::cli::openstack::level1
