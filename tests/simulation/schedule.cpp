#include "tests/simulation/schedule.hpp"

#include <fmt/core.h>

#include "agents/host/starts.hpp"
#include "coordinator/fleet/guard_list.hpp"
#include "coordinator/move/act/mover.hpp"
#include "coordinator/move/plan/planner.hpp"
#include "tests/simulation/agent_process.hpp"

namespace poolshift::testing {
namespace {

using std::chrono::seconds;

constexpr int most_steps = 50'000;

/// One coordinator process while it leads.
struct Leadership {
    explicit Leadership(Store& store) : journal(store, {"coordinator"}) {}

    Journal journal;
    Pacer pacer;
    std::map<std::string, MoveServices> services;
    std::map<std::string, Mover> movers;
};

/// It is also the network between the coordinator and the agent.
class Schedule : public Hosts, public Scene {
public:
    Schedule(std::uint64_t seed, bool trace) : Scene(seed, trace) {}

    MoveState run() {
        set_up();
        for (;;) {
            step_coordinator();
            for (auto& [name, agent] : agents_) agent.take_turn();
            if (!leader_ || !leader_->journal.open()) continue;
            std::vector<MoveRecord> records;
            for (const auto& disk : disks_)
                records.push_back(leader_->journal.moves.get(disk.move));
            if (const auto ending = ended(records)) return *ending;
        }
    }

    std::vector<HostReport> inventory(const InventoryRequest& request) override {
        std::vector<HostReport> reports;
        for (const auto& [name, process] : agents_) {
            auto& report = reports.emplace_back(HostReport{name});
            try {
                call(name, [&](agent::Agent& agent) { report.domains = agent.inventory(request); });
            } catch (const Error& error) {
                report.failure = error.problem();
            }
        }
        return reports;
    }

    CutoverStatus cutover(const std::string& host, const CutoverRequest& request) override {
        if (chance(4)) held_up_ = {host, request};
        CutoverStatus status;
        call(host, [&](agent::Agent& agent) { status = agent.cut_over(request, {}); });
        return status;
    }

    void check_access(const std::string& /*host*/, const AccessRequest& /*request*/) override {}
    std::optional<HostStack> stack(const std::string& /*host*/) override { return {}; }
    void repoint(const std::string& host, const RepointRequest& request) override {
        call(host, [&](agent::Agent& agent) { agent.repoint(request); });
    }

    void wake() override {
        const auto& journal = leader_->journal;
        std::vector<std::string> moves;
        for (const auto& move : journal.moves.unfinished()) {
            if (move.attempt) moves.push_back(move.id);
        }
        const HeartbeatReply reply{
            journal.epoch(), "",
            guard_list({}, journal.moves.unfinished(), journal.retired.index()), moves};
        for (const auto& [name, process] : agents_) {
            try {
                call(name, [&](agent::Agent& agent) { agent.take_reply(reply); });
            } catch (const Error& error) {
                note(error.what());
            }
        }
    }

private:
    const Promises& disk_of(const std::string& move) const {
        return *std::ranges::find(disks_, move, &Promises::move);
    }

    void add_disk(const ImageSpec& source) {
        const auto move = fmt::format("5eed{}", disks_.size());
        const auto to = reconnects_ || (level_ > 2 && !shared_ && chance(4)) ? source.pool : fast_;
        auto& disk = disks_.emplace_back(
            Promises{ceph_, host_, disks_.size(), move, source, {to, source.name}});
        disk.source_id = ceph_.add(source).id;
        auto& image = *ceph_.named(source);
        image.has_lock = !chance(8);
        image.info.settings.meta["key"] = "value";
        for (auto count = below(3); count > 0; --count) {
            image.head.at(below(image.head.size())) = ++last_value_;
            ceph_.snapshot(disk.source_id, fmt::format("old {}", count));
        }
        disk.acknowledged = image.head;
        // The guest has come from a host with another clock.
        if (meddled_.clocks_disagree) image.written = world_.now() + clock_error();
    }

    void set_clocks() {
        ceph_.callers_clock_error = [this] {
            if (starting_) return rescuers_clock_error_;
            return in_agent_ ? ceph_.clock_error : coordinators_clock_error_;
        };
        if (!chance(4)) return;
        meddled_.clocks_disagree = true;
        for (auto* error : {&ceph_.clock_error, &coordinators_clock_error_, &rescuers_clock_error_})
            *error = clock_error();
    }

    void add_reader() {
        host_.read_only = reader_.read_only = true;
        reader_.start(false);
        disks_.front().reader = &reader_;
        // Either guest may be the first to copy.
        agents_.try_emplace(chance(2) ? "another" : "other", *this, reader_, readers_folder_);
    }

    void set_up() {
        set_clocks();
        if (fast_.cluster != default_cluster) {
            ceph_.far_pool = fast_;
            ceph_.survey.monitors = {{std::string(default_cluster), {{"192.0.2.1"}}},
                                     {fast_.cluster, {{"192.0.2.2"}}}};
        }
        for (const auto& source : sources_) add_disk(source);
        agents_.try_emplace("host", *this, host_, folder_);
        if (shared_) add_reader();
        if (!chance(5)) host_.start(should_be_paused_ = chance(6));
        for (auto& disk : disks_) disk.was_open = host_.alive();
        host_.skips_persistent = chance(4);
        host_.guard_refuses = [this](const std::string& path) { return guard_refuses(path); };

        for (auto& [name, agent] : agents_) agent.start();
        leader_ = std::make_unique<Leadership>(store_);
        auto& journal = leader_->journal;
        for (auto& disk : disks_) {
            MoveRequest request{.source = disk.source, .to = disk.destination.pool};
            if (disk.source != disk.destination && chance(4)) request.method = Method::mirror;
            if (!reconnects_ && chance(4)) request.undo = disk.retire_older_copy(journal);
            if (disk.source == disk.destination && !request.undo) request.data_pool = "coded";
            if (reconnects_) request = {.source = disk.source, .reconnect = true};
            const auto planned =
                plan_move(resolve(request, {}),
                          {{}, journal.retired.index(), *ceph_.connect(), *this, level_});
            journal.moves.add({.id = disk.move, .request = request, .route = planned.route});
        }

        faults_left_ = below(7);
        ceph_.loses_answers = [this] { return !in_container_ && chance(3); };
        host_.dies = [this] {
            const bool dies = fault(4);
            meddled_.killed_libvirtd |= dies;
            return dies;
        };
        host_.loses_domain = [this] { return chance(4); };
        world_.on_sleep = [this] {
            let_time_pass();
            for (auto& [name, agent] : agents_) agent.give_way();
        };
        world_.on_step = [this](std::string_view what) {
            const bool in_libvirt =
                std::exchange(host_.in_call, false) || std::exchange(reader_.in_call, false);
            note(what);
            let_time_pass();
            strike_at_rare_moments();
            if (fault(in_agent_ ? 60 : 120)) inject(in_libvirt, agents_.at("host").lives());
        };
    }

    /// The guard, with the agent of whichever host the guest starts on. That one lives even while
    /// ours is dead, and works in the middle of whatever ours is doing.
    bool guard_refuses(const std::string& path) {
        const auto entry = find_in_guard_file(folder_.files["guard"], ceph_.source_at(path, {}));
        if (!entry || entry->reason == GuardReason::moved) return entry.has_value();
        const auto& disk = disk_of(entry->move);
        const bool was_starting = std::exchange(starting_, true);
        bool allowed = false;
        try {
            std::optional<RepointRequest> afterwards;
            // There is one libvirt, so the guest starts where its cutover is.
            std::vector<CutoverRequest> own;
            if (const auto claim = disk.claim()) own = {claim->request};
            StartRequest request{*entry, "uuid"};
            for (const auto& defined : host_.describe().disks) {
                if (auto below = defined.path_below(path)) request.below = below;
            }
            allowed = admit_start(agents_.at("host").host(), request, disk.source, own, afterwards)
                          .allowed;
        } catch (const Crash&) {
            note("! the agent that was asked about the start died");
        } catch (const Error& error) {
            note(error.what());
            starts_given_up_ |= error.code() == code::images_diverged;
        }
        starting_ = was_starting;
        return !allowed;
    }

    void let_time_pass() {
        if (++steps_ > most_steps) throw Violation{"the move never ends"};
        for (auto& [name, agent] : agents_) agent.watch_suspension();
        let_neighbours_finish();
        if (chance(3)) write_once(any_disk());
        if (restarts_ && !starts_given_up_ && !starting_ && host_.libvirtd_up() && chance(20) &&
            host_.start(false)) {
            note("! the guest is started");
            should_be_paused_ = false;
        }
        if (chance(60)) ceph_.deliver_late_writes();
        for (auto& disk : disks_) {
            disk.note_claim();
            disk.check_always();
        }
    }

    void call(const std::string& host, const std::function<void(agent::Agent&)>& request) {
        agents_.at(host).call(acting_epoch_, request);
    }

    Permit permit(const Journal& journal, const std::string& move) {
        auto permit = world_.now() < held_until_ ? hold_ : Permit{};
        permit.level = level_;
        for (const auto& other : journal.moves.unfinished()) {
            if (other.id != move && other.state <= MoveState::cutting_over &&
                !other.asked.cancel_requested && !other.route.plan.host.empty())
                permit.together.push_back(other.id);
        }
        return permit;
    }

    Mover& mover(Leadership& leadership, const std::string& move) {
        const auto fleet = leadership.services.try_emplace(
            move,
            MoveServices{leadership.journal,
                         *this,
                         agents_.at("host").host().open_storage,
                         world_,
                         effects_,
                         {.coordinator = CoordinatorConfig{}},
                         [this, &leadership, move] { return permit(leadership.journal, move); },
                         leadership.pacer});
        return leadership.movers.try_emplace(move, fleet.first->second, move).first->second;
    }

    void step(std::unique_ptr<Leadership>& leadership) {
        try {
            if (!leadership) leadership = std::make_unique<Leadership>(store_);
            acting_epoch_ = leadership->journal.epoch();
            const auto move = any_disk().move;
            if (std::exchange(cancel_, false) && !leadership->journal.moves.get(move).committed()) {
                leadership->journal.moves.modify(move, [&](MoveRecord& record) {
                    if (!is_at_rest(record.state)) request_cancel(record, world_.now());
                });
            }
            if (!mover(*leadership, move).step()) {
                leadership->movers.erase(move);
                if (world_.now() < held_until_) world_.sleep(seconds(1));
            }
            return;
        } catch (const Crash&) {
            note("! died");
        } catch (const Error& error) {
            if (error.code() != code::not_leader) throw;
        }
        leadership.reset();
        world_.sleep(seconds(5));
    }

    void step_coordinator() {
        if (std::exchange(depose_, false) && leader_) deposed_ = std::move(leader_);
        if (faults_left_ > 0 && chance(100)) {
            hold_ = {chance(2), chance(2), {chance(2) ? "host" : ""}};
            held_until_ = world_.now() + Millis(below(3000));
        }
        step(leader_);
        if (deposed_ && leader_ && chance(3)) step(deposed_);
        if (held_up_ && chance(8)) deliver_held_up_request();
    }

    void deliver_held_up_request() {
        const auto late = std::exchange(held_up_, {}).value();
        try {
            call(late.first, [&](agent::Agent& agent) { agent.cut_over(late.second, {}); });
        } catch (const Error& error) {
            note(error.what());
        }
    }

    /// Nothing while a move goes on, or if the operator has applied a remedy.
    std::optional<MoveState> ended(const std::vector<MoveRecord>& records) {
        for (const auto& record : records) {
            if (record.state != MoveState::needs_attention) continue;
            faults_left_ = 0;
            const auto cause = record.error.value_or(Problem{}).code;
            const bool left_behind = cause == code::guest_left_behind &&
                                     (meddled_.aborted_job || meddled_.killed_libvirtd);
            if (cause != code::guest_lost_by_libvirt && cause != code::libvirt_wrong &&
                !left_behind) {
                disk_of(record.id).check_needs_judgement(record, meddled_);
                return record.state;
            }
            follow_remedy(record.id, left_behind);
        }
        if (!std::ranges::all_of(records, has_ended, &MoveRecord::state)) return std::nullopt;
        faults_left_ = 0;
        world_.sleep(seconds(10));
        for (auto& [name, agent] : agents_) agent.lives() ? agent.take_turn() : agent.start();
        if (held_up_) deliver_held_up_request();
        ceph_.deliver_late_writes();
        world_.sleep(seconds(10));
        while (std::ranges::any_of(disks_, &Promises::awaits_neighbour)) world_.sleep(seconds(1));
        // A deposed leader may have been the last to act.
        acting_epoch_ = leader_->journal.epoch();
        wake();
        for (const auto& disk : disks_)
            disk.check_ended(leader_->journal, should_be_paused_, meddled_);
        return records.front().state;
    }

    /// The operator asks for a retry. For a lost guest, they first end its QEMU or restart
    /// libvirtd. They stop a reader that was left behind.
    void follow_remedy(const std::string& move, bool left_behind) {
        if (left_behind) host_.kill_qemu({});
        if (host_.lost && chance(2)) {
            for (auto& disk : disks_) disk.note_qemus_end(false);
            host_.kill_qemu(seconds(30));
        }
        host_.lost = false;
        meddled_.qemu_ended = true;
        leader_->journal.moves.modify(
            move, [&](MoveRecord& stored) { request_retry(stored, world_.now()); });
        leader_->movers.erase(move);
    }

    FakeFolder readers_folder_{world_};
    std::map<std::string, AgentProcess> agents_;
    std::unique_ptr<Leadership> leader_;
    std::unique_ptr<Leadership> deposed_;
    std::optional<std::pair<std::string, CutoverRequest>> held_up_;

    /// A pause, a closed window or an upgrade of the host, for a while.
    Permit hold_;
    Time held_until_{};

    Epoch acting_epoch_ = 0;
};

}  // namespace

MoveState run_schedule(std::uint64_t seed, bool trace) { return Schedule(seed, trace).run(); }

}  // namespace poolshift::testing
