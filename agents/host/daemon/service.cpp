#include "agents/host/daemon/service.hpp"

#include <charconv>
#include <semaphore>

#include "agents/guard/socket.hpp"
#include "agents/host/agent.hpp"
#include "agents/host/daemon/hook.hpp"
#include "agents/host/daemon/lost_guests.hpp"
#include "agents/host/daemon/resumer.hpp"
#include "agents/host/levelled_folder.hpp"
#include "agents/host/qemu_process.hpp"
#include "poolshift/ceph/ceph.hpp"
#include "poolshift/http/leader_client.hpp"
#include "poolshift/hypervisor/libvirt.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/program/daemon.hpp"
#include "poolshift/support/encoding.hpp"
#include "poolshift/support/periodic.hpp"

namespace poolshift::agent {
namespace {

using std::chrono::seconds;

/// A stalled libvirtd must not take up all of the server's threads.
constexpr std::ptrdiff_t max_libvirt_requests = 8;

std::shared_ptr<void> set_alarm(Time at, std::function<bool()> ring) {
    return std::make_shared<std::jthread>(
        [at, ring = std::move(ring)](const std::stop_token& stop) {
            for (auto wait = at - real_clock().now(); sleep_unless_stopped(stop, wait) && !ring();)
                wait = Millis(5);
        });
}

class Service {
public:
    Service(Daemon& daemon, Effects& effects)
        : daemon_(daemon),
          config_(daemon.config()->agent.value()),
          folder_(open_state_folder(config_.state_dir)),
          hypervisor_(open_libvirt(config_.libvirt_uri)),
          host_{*hypervisor_,
                [this](OnConnect on_connect) {
                    return ceph::open_storage(daemon_.config()->clusters, std::move(on_connect));
                },
                folder_,
                real_clock(),
                effects,
                set_alarm,
                resumer_,
                std::bind_front(find_lost_guest, config_),
                std::bind_front(find_qemu, config_.libvirt_status_dir)},
          agent_(host_, [](std::function<void()> task) { std::thread(std::move(task)).detach(); }) {
    }

    [[noreturn]] void serve() {
        serve_guard(socket_beside(config_.state_dir / "guard"),
                    std::bind_front(&Agent::on_start, &agent_));
        agent_.recover();
        try {
            auto& tls = tls_.emplace(config_.identity);
            leader_.emplace(tls, daemon_.config()->coordinators);
            name_ = tls.self().name;
            if (daemon_.deployed_by().empty()) deploy_first();
            const http::Server server(
                config_.listen, &tls,
                [this](const auto& request) { return http::Response{200, handle(request)}; },
                Daemon::pulse);
            const Periodic heartbeats("heartbeat", heartbeat_interval, [this] { keep_in_touch(); });
            const Periodic upkeep("agent", seconds(2), [this] { check_resumer_and_guard(); });
            // libvirt takes seconds to probe a QEMU that is new to it, and a move would wait for
            // that.
            const Periodic probe("libvirt", std::chrono::minutes(10),
                                 [this] { ask_libvirt_releases(config_.libvirt_uri); });
            const Periodic login("ceph", std::chrono::minutes(10),
                                 [this] { agent_.check_access({}); });
            log::info("agent", name_ + " listens on " + config_.listen);
            daemon_.run_until_stopped();
            stop();
            daemon_.exit_now();
        } catch (const std::exception& exception) {
            // The stack must not unwind, since the threads of recovered cutovers use this object.
            stop();
            Daemon::fail(as_error(exception));
        }
    }

private:
    void stop() {
        try {
            agent_.stop(seconds(60));
        } catch (const Error& error) {
            log::warning("agent", error.what());
        }
    }

    void check_resumer_and_guard() {
        try {
            resumer_.require_alive();
        } catch (const Error& error) {
            // The agent has threads by now, so it cannot fork a new resumer and must restart.
            stop();
            Daemon::fail(error);
        }
        agent_.refresh_guard();
    }

    /// A new agent has no level on its disk yet. It must not change its host unless it supports the
    /// fleet's level.
    void deploy_first() {
        try {
            leader_->locate();
        } catch (const Error& error) {
            if (error.code() == code::unsupported_level) throw;
        }
        daemon_.try_to_deploy();
    }

    Member self() { return Member::self(tls_->self(), config_.url, daemon_.deployed_by()); }

    Millis longest_suspension() {
        Millis longest{};
        for (const auto& held : agent_.held_disks()) {
            if (held.suspended_at)
                longest = std::max(longest, host_.clock.now() - *held.suspended_at);
        }
        return longest;
    }

    void keep_in_touch() {
        try {
            beat(false);
        } catch (const Error& error) {
            if (error.code() != code::unsupported_level) throw;
            stop();
            Daemon::fail(error);
        }
    }

    void beat(bool woken) {
        const std::unique_lock lock(beat_mutex_, seconds(2));
        if (!lock) throw Error(code::busy, "an earlier heartbeat has not been answered");
        const auto now = host_.clock.now();
        if (!woken && now < next_beat_) return;
        leader_->use(daemon_.config()->coordinators);
        leader_->distrust(agent_.revoked());
        leader_->locate();
        const bool rewritten = fleet_level().writing > 2 || !agent_.needs_level_3();
        const Heartbeat heartbeat{self(), agent_.guard().revision(),
                                  rewritten ? folder_.rewritten_for() : 0, longest_suspension(),
                                  digest_of(tls_->identity().authority)};
        const auto reply = decode<HeartbeatReply>(leader_->call({.method = "POST",
                                                                 .target = "/v1/fleet/heartbeat",
                                                                 .body = encode(heartbeat),
                                                                 .repeatable = true},
                                                                seconds(3)));
        next_beat_ = now + reply.interval_ms - heartbeat_interval;
        adopt_level(reply.levels);
        agent_.take_reply(reply);
        folder_.follow_fleet();
        if (reply.deploy) daemon_.try_to_deploy();
        if (renewals_.begin(tls_->self(), reply.renew.value_or(false), now)) leader_->renew({});
    }

    static Epoch epoch_of(const http::Request& request) {
        const auto text = request.header(epoch_header);
        Epoch epoch = 0;
        if (std::from_chars(text.data(), text.data() + text.size(), epoch).ec != std::errc())
            throw Error(code::bad_request, "only a coordinator may ask this, with its epoch");
        return epoch;
    }

    std::string handle(const http::Request& request) {
        require_role(request.peer, {Role::coordinator});
        require_unrevoked(request.peer, agent_.revoked());
        if (request.match("GET /v1/status")) return encode(self());
        agent_.accept_epoch(epoch_of(request));
        if (request.match("POST /v1/cutovers"))
            return encode(agent_.cut_over(decode<CutoverRequest>(request.body), seconds(1)));
        if (request.match("POST /v1/wake")) {
            beat(true);
            return encode(Nothing{});
        }
        if (!libvirt_slots_.try_acquire_for(seconds(3))) {
            throw Error(code::unreachable, "libvirtd does not answer",
                        "Check libvirtd on " + name_ + ".");
        }
        const auto release = [](Slots* slots) { slots->release(); };
        const std::unique_ptr<Slots, decltype(release)> slot(&libvirt_slots_);
        return handle_with_libvirt(request);
    }

    std::string handle_with_libvirt(const http::Request& request) {
        if (request.match("POST /v1/inventory")) {
            HostReport report{.host = name_, .guarded = has_hook(config_)};
            for (const auto& held : agent_.held_disks()) report.cutovers.push_back(held.move);
            report.domains = agent_.inventory(decode<InventoryRequest>(request.body));
            return encode(report);
        }
        if (request.match("POST /v1/health")) {
            auto health = agent_.health();
            health.guarded = has_hook(config_);
            return encode(health);
        }
        if (request.match("POST /v1/stack")) {
            auto stack = ask_libvirt_releases(config_.libvirt_uri);
            stack.librbd = ceph::librbd_release();
            stack.patched_qemu =
                daemon_.config()->agent.value().patched_qemu == release_text(stack.qemu);
            return encode(stack);
        }
        if (request.match("POST /v1/storage-pools"))
            return encode(ask_storage_pools(config_.libvirt_uri));
        if (request.match("POST /v1/guard-probe")) {
            prove_guard(config_);
        } else if (request.match("POST /v1/access")) {
            agent_.check_access(decode<AccessRequest>(request.body));
        } else if (request.match("POST /v1/repoint")) {
            agent_.repoint(decode<RepointRequest>(request.body));
        } else {
            http::throw_no_route(request);
        }
        return encode(Nothing{});
    }

    using Slots = std::counting_semaphore<max_libvirt_requests>;

    Daemon& daemon_;
    const AgentConfig config_;
    ResumerProcess resumer_{*daemon_.config()};
    std::string name_;
    std::optional<http::Tls> tls_;
    std::timed_mutex beat_mutex_;
    std::optional<http::LeaderClient> leader_;
    Time next_beat_{};
    http::Renewals renewals_;
    LevelledFolder folder_;
    std::unique_ptr<Hypervisor> hypervisor_;
    Host host_;
    Agent agent_;
    Slots libvirt_slots_{max_libvirt_requests};
};

}  // namespace

int run(int argc, char** argv, Effects& effects) {
    return run_daemon(
        argc, argv,
        {Role::agent, "Reports this host's RBD attachments, and switches its guests' disks.",
         [](const Config& config) { write_hook(config.agent.value()); },
         [&](Daemon& daemon) { Service(daemon, effects).serve(); }});
}

}  // namespace poolshift::agent
