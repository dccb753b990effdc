#include "tests/simulation/schedule.hpp"

#include <fmt/core.h>

#include <random>

#include "agents/host/agent.hpp"
#include "coordinator/move/guard_list.hpp"
#include "coordinator/move/mover.hpp"
#include "coordinator/move/planner.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/simulation/promises.hpp"

namespace poolshift::testing {
namespace {

using std::chrono::seconds;

constexpr auto move_id = "5eed";
constexpr int most_steps = 50'000;

/// SIGKILL of whichever process is acting.
struct Crash {};

/// One coordinator process while it leads.
struct Leadership {
    Leadership(Store& store, Hosts& hosts, FakeCeph& ceph, Effects& effects,
               const std::function<Permit()>& permit)
        : journal(store, {"coordinator"}), fleet{journal,
                                                 hosts,
                                                 [&ceph](const OnConnect& announce) { return ceph.connect(announce); },
                                                 ceph.world,
                                                 effects,
                                                 {.coordinator = CoordinatorConfig{}},
                                                 permit,
                                                 pacer} {}

    Journal journal;
    Pacer pacer;
    Fleet fleet;
    std::optional<Mover> mover;
};

/// It is also the network between the coordinator and the agent.
class Schedule : public Hosts {
public:
    Schedule(std::uint64_t seed, bool trace) : random_(seed), trace_(trace) {}

    MoveState run() {
        set_up();
        for (;;) {
            step_coordinator();
            if (!agent_ && world_.now() >= agent_returns_) start_agent();
            if (!leader_ || !leader_->journal.open()) continue;
            const auto record = leader_->journal.get(move_id);
            if (is_at_rest(record.state) && settled(record)) return record.state;
        }
    }

    std::vector<HostReport> inventory(const InventoryRequest& request) override {
        HostReport report{"host"};
        try {
            call([&](agent::Agent& agent) { report.domains = agent.inventory(request); });
        } catch (const Error& error) {
            report.failure = error.problem();
        }
        return {report};
    }

    CutoverStatus cutover(const std::string& /*host*/, const CutoverRequest& request) override {
        if (chance(4)) held_up_ = request;
        CutoverStatus status;
        call([&](agent::Agent& agent) { status = agent.cutovers().submit(request, {}); });
        return status;
    }

    void check_access(const std::string& /*host*/, const AccessRequest& /*request*/) override {}
    void repoint(const std::string& /*host*/, const RepointRequest& request) override {
        call([&](agent::Agent& agent) { agent.repoint(request); });
    }
    void throttle(const std::string& /*host*/, const Throttle& throttle) override {
        call([&](agent::Agent& agent) { agent.throttles().apply(throttle); });
    }
    void unthrottle(const std::string& /*host*/, const Throttle& throttle) override {
        call([&](agent::Agent& agent) { agent.throttles().lift(throttle); });
    }

    void wake() override {
        const auto& journal = leader_->journal;
        const HeartbeatReply news{journal.epoch(),
                                  "",
                                  guard_list({}, journal.unfinished(), journal.retired()),
                                  {move_id},
                                  {move_id}};
        try {
            call([&](agent::Agent& agent) { agent.hear(news); });
        } catch (const Error& error) {
            note(error.what());
        }
    }

private:
    std::uint64_t below(std::uint64_t limit) { return random_() % limit; }
    bool chance(std::uint64_t one_in) { return below(one_in) == 0; }

    void note(std::string_view what) const {
        if (trace_) fmt::print(stderr, "    {}: {}\n", in_agent_ ? "agent" : "coordinator", what);
    }

    /// Faults come in bursts: the worst cases need several close together.
    bool fault(std::uint64_t one_in) {
        if (faults_left_ == 0 ||
            !chance(steps_ - last_fault_ < 30 ? std::min<std::uint64_t>(one_in, 8) : one_in))
            return false;
        --faults_left_;
        last_fault_ = steps_;
        return true;
    }

    void set_up() {
        promises_.source_id = ceph_.add(promises_.source).id;
        auto& image = *ceph_.named(promises_.source);
        image.info.settings.meta["key"] = "value";
        for (auto count = below(3); count > 0; --count) {
            image.head.at(below(image.head.size())) = ++last_value_;
            ceph_.snapshot(promises_.source_id, fmt::format("old {}", count));
        }
        promises_.acknowledged = image.head;
        if (!chance(5)) host_.start(promises_.should_be_paused = chance(6));
        host_.skips_persistent = chance(4);
        host_.guard_refuses = [this](const std::string& path) {
            return find_in_guard_file(folder_.files["guard"], {path}).has_value();
        };
        if (chance(4))
            ceph_.backlog = [this] {
                return Backlog{host_.limits == IoLimits{} && host_.alive() ? 100'000U : 0U};
            };

        start_agent();
        leader_ = std::make_unique<Leadership>(store_, *this, ceph_, effects_, permit_);
        MoveRecord record{
            .id = move_id,
            .request = {.source = promises_.source, .to = promises_.destination.pool}};
        if (chance(4)) record.request.method = Method::mirror;
        record.route = plan_move(record.request, {{}, {}, *ceph_.connect(), *this}).route;
        leader_->journal.add(record);

        faults_left_ = below(7);
        host_.dies = [this] { return fault(4); };
        host_.loses_domain = [this] { return chance(4); };
        world_.on_sleep = [this] { let_time_pass(); };
        world_.on_step = [this](std::string_view what) {
            note(what);
            let_time_pass();
            if (fault(in_agent_ ? 40 : 120)) inject();
        };
    }

    void let_time_pass() {
        if (++steps_ > most_steps) throw Violation{"the move never ends"};
        if (host_.alive() && !host_.paused && chance(3)) {
            // A zero is a discard, which can make a changed block look unchanged again.
            const auto block = below(promises_.acknowledged.size());
            host_.write(block, promises_.acknowledged.at(block) = chance(3) ? 0 : ++last_value_);
        }
        if (restarts_ && host_.libvirtd_up() && chance(20) && host_.start(false)) {
            note("! the guest is started");
            promises_.should_be_paused = false;
        }
        if (chance(60)) ceph_.deliver_late_writes();
        promises_.check_always();
    }

    void inject() {
        const auto kind = below(12);
        note(fmt::format("! fault {}", kind));
        const auto soon = world_.now() + Millis(below(5000));
        if (kind < 3) throw Crash{};
        if (kind == 3) throw Error(code::unreachable, "timed out", "", Outcome::unknown);
        if (kind == 4) host_.down_until = soon;
        if (kind == 5) (in_agent_ ? folder_.full_until : ceph_.full_until) = soon;
        if (kind == 6) change_snapshots();
        if (kind == 7) (chance(2) ? cancel_ : depose_) = true;
        if (kind >= 8 && host_.alive()) meddle_with_guest(kind);
    }

    void meddle_with_guest(std::uint64_t kind) {
        if (kind == 8) {
            host_.kill_qemu(seconds(chance(2) ? 30 : 0));
            restarts_ = chance(2);
            qemu_ended_ = true;
        } else if (kind == 9) {
            host_.abort_any_job();
        } else if (host_.paused && !host_.lost) {
            host_.paused = promises_.should_be_paused = false;
            resumed_by_operator_ = true;
        }
    }

    void change_snapshots() {
        auto* image = ceph_.named(promises_.source);
        if (image == nullptr || ceph_.names.at(promises_.source) != promises_.source_id) return;
        auto& snapshots = image->info.snapshots;
        if (snapshots.empty() || chance(2)) {
            ceph_.snapshot(promises_.source_id, fmt::format("new {}", steps_));
        } else if (const auto victim = snapshots.begin() + std::ptrdiff_t(below(snapshots.size()));
                   !MoveNames::move_of(victim->name)) {
            image->snapshots.erase(victim->id);
            snapshots.erase(victim);
        }
    }

    template <class Work>
    void as_agent(const Work& work) {
        in_agent_ = true;
        try {
            work();
            in_agent_ = false;
        } catch (const Crash&) {
            in_agent_ = false;
            agent_.reset();
            agent_returns_ = world_.now() + Millis(below(3000));
            throw Error(code::unreachable, "the agent died");
        } catch (const Error& error) {
            in_agent_ = false;
            throw Error(error.problem());
        }
    }

    void start_agent() {
        try {
            as_agent([&] {
                agent_.emplace(agent_host_, [](const std::function<void()>& task) { task(); })
                    .recover();
            });
        } catch (const Error& error) {
            note(error.what());
        }
    }

    template <class Request>
    void call(const Request& request) {
        if (!agent_ || fault(60)) throw Error(code::unreachable, "the request was lost");
        for (int copies = chance(10) ? 2 : 1; copies > 0; --copies) {
            as_agent([&] {
                agent_.value().obey(acting_epoch_);
                request(agent_.value());
            });
        }
        if (fault(60)) throw Error(code::unreachable, "the reply was lost");
    }

    void step(std::unique_ptr<Leadership>& leadership) {
        try {
            if (!leadership)
                leadership = std::make_unique<Leadership>(store_, *this, ceph_, effects_, permit_);
            acting_epoch_ = leadership->journal.epoch();
            if (std::exchange(cancel_, false) && !leadership->journal.get(move_id).committed()) {
                leadership->journal.modify(move_id, [&](MoveRecord& record) {
                    if (!is_at_rest(record.state)) request_cancel(record, world_.now());
                });
            }
            if (!leadership->mover) leadership->mover.emplace(leadership->fleet, move_id);
            if (!leadership->mover->step()) {
                leadership->mover.reset();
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
        const auto request = std::exchange(held_up_, {}).value();
        try {
            call([&](agent::Agent& agent) { agent.cutovers().submit(request, {}); });
        } catch (const Error& error) {
            note(error.what());
        }
    }

    /// False if the operator has applied a remedy, and the move goes on.
    bool settled(const MoveRecord& record) {
        faults_left_ = 0;
        if (record.state != MoveState::needs_attention) {
            world_.sleep(seconds(10));
            if (!agent_) start_agent();
            if (held_up_) deliver_held_up_request();
            ceph_.deliver_late_writes();
            wake();
            promises_.check_ended(record);
            return true;
        }
        const auto cause = record.error.value_or(Problem{});
        if (cause.code == "guest-lost-by-libvirt") {
            // The two remedies of docs/recovery.md.
            if (host_.lost && chance(2)) host_.kill_qemu(seconds(30));
            host_.lost = false;
            qemu_ended_ = true;
            leader_->journal.modify(
                move_id, [&](MoveRecord& stored) { request_retry(stored, world_.now()); });
            leader_->mover.reset();
            return false;
        }
        // Only a guest that someone let write in the middle of a cutover can leave this in doubt.
        if (cause.code == "images-diverged" && resumed_by_operator_ && qemu_ended_) return true;
        throw Violation{"the move needs attention without cause: " + cause.message};
    }

    std::mt19937_64 random_;
    bool trace_;
    World world_;
    Effects effects_;
    FakeCeph ceph_{world_};
    FakeStore store_{world_};
    FakeFolder folder_{world_};
    const ImageSpec source_ = ImageSpec::parse("slow/volume");
    FakeHost host_{ceph_, source_};
    Promises promises_{ceph_, host_, source_, ImageSpec::parse("fast/volume")};
    agent::Host agent_host_{host_,
                            [this](const OnConnect& announce) { return ceph_.connect(announce); },
                            folder_, world_, effects_};
    std::optional<agent::Agent> agent_;
    std::unique_ptr<Leadership> leader_;
    std::unique_ptr<Leadership> deposed_;
    std::optional<CutoverRequest> held_up_;

    /// A pause, a closed window or an upgrade of the host, for a while.
    Permit hold_;
    Time held_until_{};
    std::function<Permit()> permit_ = [this] {
        return world_.now() < held_until_ ? hold_ : Permit{};
    };

    Time agent_returns_{};
    Epoch acting_epoch_ = 0;
    std::uint64_t faults_left_ = 0;
    int steps_ = 0;
    int last_fault_ = -100;
    int last_value_ = 0;
    bool in_agent_ = false;
    bool cancel_ = false;
    bool depose_ = false;
    bool restarts_ = false;
    bool qemu_ended_ = false;
    bool resumed_by_operator_ = false;
};

}  // namespace

MoveState run_schedule(std::uint64_t seed, bool trace) { return Schedule(seed, trace).run(); }

}  // namespace poolshift::testing
