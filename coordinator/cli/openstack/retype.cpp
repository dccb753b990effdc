#include "coordinator/cli/openstack/retype.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "coordinator/cli/describe.hpp"
#include "coordinator/cli/openstack/checks/obstacles.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift::cli::openstack {
namespace {

constexpr Millis longest_change_of_type = std::chrono::minutes(2);
constexpr Millis poll_interval{500};

class Retypes {
public:
    explicit Retypes(const RetypeRequest& request)
        : batch_(request.batch),
          backends_(cloud_.backends()),
          type_(cloud_.type(request.batch.move.type)),
          fitting_(backends_) {
        std::erase_if(fitting_, [&](const auto& one) { return !may_have(one.second, type_); });
        aim_at(request.backend);
        batch_.left_out.emplace();
        for (const auto& id : request.volumes) add_named(id);
        if (request.from_type.empty()) return;
        const auto from = cloud_.type(request.from_type).name;
        for (const auto& volume : cloud_.volumes()) {
            if (volume.type != from) continue;
            if (const auto reason = internal_volume(volume)) {
                leave_out(volume, EntryState::skipped, *reason);
            } else {
                add(volume);
            }
        }
    }

    const BatchRequest& batch() const { return batch_; }

    /// These volumes need no move, so each takes only a moment.
    void retype_without_move() {
        for (const auto& id : in_place_) {
            try {
                cloud_.retype(id, type_.name);
                const auto end = real_clock().now() + longest_change_of_type;
                while (cloud_.volume(id).migrating() && real_clock().now() < end)
                    real_clock().sleep(poll_interval);
            } catch (const Error& error) {
                if (error.outcome() == Outcome::unknown) throw;
                complain(fmt::format("volume {}: {}", id, error.what()));
            }
        }
    }

    /// With `ask_cinder`, only a volume that has the new type is complete.
    std::vector<Retype> report(const std::vector<BatchEntry>& entries, bool ask_cinder) {
        std::map<std::string, std::string> types;
        if (ask_cinder) {
            for (const auto& volume : cloud_.volumes()) types[volume.id] = volume.type;
        }
        std::vector<Retype> all;
        for (const auto& entry : entries) {
            const auto id = volumes_.find(entry.source);
            if (id == volumes_.end()) continue;
            auto& one = all.emplace_back(Retype{id->second, entry.state, entry.move, entry.reason});
            if (in_place_.contains(one.volume))
                one = {one.volume, ask_cinder ? EntryState::complete : EntryState::planned};
            const auto type = types.find(one.volume);
            if (one.state != EntryState::complete || type == types.end() ||
                type->second == type_.name)
                continue;
            one.state = EntryState::failed;
            one.reason = Problem{code::openstack,
                                 fmt::format("Cinder left {} as {}", one.volume, type->second),
                                 "See the log of cinder-volume."};
            complain(*one.reason);
            left_as_it_was = true;
        }
        return all;
    }

    bool left_as_it_was = false;

private:
    void aim_at(const std::string& wanted) {
        std::vector<std::string> names;
        for (const auto& [name, backend] : fitting_) {
            if (backend.move && (wanted.empty() || wanted == name)) names.push_back(name);
        }
        if (names.size() != 1) {
            std::vector<std::string> all;
            for (const auto& [name, backend] : fitting_) all.push_back(name);
            if (names.empty() && (wanted.empty() || fitting_.contains(wanted)))
                throw Error(code::stock_driver,
                            fmt::format("no back end for {} runs this release's driver; it has: {}",
                                        type_.name, wanted.empty() ? join(all) : wanted),
                            "See docs/openstack.md.");
            throw Error(code::bad_request,
                        fmt::format("the back ends of {} are {}", type_.name, join(all)),
                        "Choose one of them with --backend.");
        }
        zone_ = cloud_.zone_of(names[0]);
        const auto there = fitting_.at(names[0]).move.value();
        auto& move = batch_.move;
        move.type.clear();
        move.to = there.to;
        move.credentials = there.credentials;
        move.monitors = there.monitors;
        move.keep_parent = there.keep_parent;
        if (move.max_pause_ms == MoveRequest{}.max_pause_ms) move.max_pause_ms = there.max_pause_ms;
        if (move.bandwidth == 0) move.bandwidth = there.bandwidth;
        move.hand_over = {"cinder", {{"type", type_.id}, {"to", names[0]}}, true};
    }

    ImageSpec image_of(const Volume& volume) const {
        const auto backend = backends_.find(volume.host);
        const auto pool = backend == backends_.end() ? std::nullopt : backend->second.pool;
        return {pool.value_or(PoolSpec{.name = "no-known-pool"}), "volume-" + volume.name_id};
    }

    void leave_out(const Volume& volume, EntryState state, const Problem& reason) {
        if (!volumes_.emplace(image_of(volume), volume.id).second) return;
        batch_.left_out.value().push_back(
            {.source = image_of(volume), .state = state, .reason = reason});
    }

    void add_named(const std::string& id) {
        try {
            add(cloud_.volume(id));
        } catch (const Error& error) {
            if (error.outcome() == Outcome::unknown) throw;
            leave_out({id, id}, EntryState::refused, error.problem());
        }
    }

    void add(const Volume& volume) {
        if (volume.type == type_.name && !volume.migrating())
            return leave_out(volume, EntryState::skipped,
                             {code::same_place, "it has that type already"});
        const auto image = image_of(volume);
        const bool stays = fitting_.contains(volume.host) || image.pool == batch_.move.to;
        auto reason = obstacle(volume, backends_);
        if (!reason)
            reason = obstacle(volume, cloud_.type(volume.type), type_, stays ? volume.zone : zone_);
        if (reason) return leave_out(volume, EntryState::refused, *reason);
        if (stays) {
            in_place_.insert(volume.id);
            return leave_out(volume, EntryState::skipped,
                             {code::same_place, "it gets the type with no move"});
        }
        if (volumes_.emplace(image, volume.id).second) batch_.sources.push_back(image);
    }

    Cloud cloud_;
    BatchRequest batch_;
    /// These are asked for first, since Cinder's refusal of that says that the user is no admin.
    std::map<std::string, Backend> backends_;
    CinderType type_;
    /// These back ends can hold the new type.
    std::map<std::string, Backend> fitting_;
    std::string zone_;
    /// This maps each image to its volume's id.
    std::map<ImageSpec, std::string> volumes_;
    std::set<std::string> in_place_;
};

std::string with_volumes(const std::string& document, std::vector<Retype> volumes) {
    auto whole = nlohmann::json::parse(document);
    whole.update(nlohmann::json::parse(encode(RetypeReport{std::move(volumes)})));
    return whole.dump();
}

}  // namespace

int retype(Session& session, const RetypeRequest& request) {
    for (const auto& id : request.volumes) {
        if (!is_uuid(id))
            throw Error(code::bad_request, "'" + id + "' is no volume id",
                        "`openstack volume list --all-projects` shows it. Do not mix images with "
                        "Cinder's volumes.");
    }
    Cloud::require_login();
    const auto& move = request.batch.move;
    if (!move.name.empty() || !move.data_pool.empty())
        throw Error(code::bad_request, "Cinder's volumes take neither --name nor --data-pool",
                    "For a data pool, set rbd_default_data_pool on the back end's pool.");
    Retypes retypes(request);
    if (request.dry_run) {
        const auto plan =
            session.post<BatchPlan>("/v1/batch-plans", retypes.batch(), planning_time);
        session.print(with_volumes(encode(plan), retypes.report(plan.entries, false)),
                      describe(plan));
        return plan.counts.refused > 0 ? failed : done;
    }
    const auto batch = session.post<Batch>("/v1/batches", retypes.batch(), planning_time);
    retypes.retype_without_move();
    const int status =
        follow(session, batch, request.waiting, BatchState::complete, [&](const Batch& now) {
            const auto entries =
                session.get<Batch>(route_of(now.id, "?entries=true"), planning_time).entries;
            auto volumes =
                retypes.report(entries, now.state != BatchState::running || request.waiting.detach);
            return with_volumes(encode(now), std::move(volumes));
        });
    return status == done && retypes.left_as_it_was ? failed : status;
}

}  // namespace poolshift::cli::openstack
