#include "agents/host/service.hpp"

#include <unistd.h>

#include <charconv>
#include <semaphore>

#include "agents/host/agent.hpp"
#include "poolshift/ceph/ceph.hpp"
#include "poolshift/config/daemon.hpp"
#include "poolshift/http/leader_client.hpp"
#include "poolshift/hypervisor/libvirt.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/model/periodic.hpp"

namespace poolshift::agent {
namespace {

using std::chrono::seconds;

/// A stalled libvirtd must not take up all of the server's threads.
constexpr std::ptrdiff_t max_libvirt_requests = 8;

class Service {
public:
    Service(const Config& config, const AgentConfig& own, Effects& effects)
        : config_(own),
          leader_(config.coordinators),
          folder_(open_state_folder(own.state_dir)),
          hypervisor_(open_libvirt(own.libvirt_uri)),
          host_{*hypervisor_,
                [clusters = config.clusters](OnConnect on_connect) {
                    return ceph::open_storage(clusters, std::move(on_connect));
                },
                *folder_, real_clock(), effects},
          agent_(host_, [](std::function<void()> task) { std::thread(std::move(task)).detach(); }) {
    }

    [[noreturn]] void serve() {
        agent_.recover();
        const auto server = listen();
        const Periodic heartbeats("heartbeat", heartbeat_interval, [this] { beat(); });
        const Periodic tidying("agent", seconds(2), [this] { agent_.tidy(); });
        log::info("agent", config_.name + " listens on " + config_.listen);
        wait_for_stop_signal();
        stop();
        exit_now();
    }

private:
    std::unique_ptr<http::Server> listen() {
        try {
            return std::make_unique<http::Server>(config_.listen, [this](const auto& request) {
                return http::Response{200, handle(request)};
            });
        } catch (const Error& error) {
            // Not by unwinding: the threads of recovered cutovers are using this object.
            log::warning("agent", error.what());
            stop();
            std::_Exit(EXIT_FAILURE);
        }
    }

    void stop() {
        try {
            agent_.stop(seconds(60));
        } catch (const Error& error) {
            log::warning("agent", error.what());
        }
    }

    Member self() const { return Member::self(config_.name, Role::agent, config_.url); }

    void beat() {
        const std::unique_lock lock(beat_mutex_, seconds(2));
        if (!lock) throw Error(code::busy, "an earlier heartbeat has not been answered");
        const Heartbeat heartbeat{self(), agent_.guard().revision()};
        agent_.hear(decode<HeartbeatReply>(
            leader_.call({"POST", "/v1/fleet/heartbeat", encode(heartbeat)}, seconds(3))));
    }

    static Epoch epoch_of(const http::Request& request) {
        const auto text = request.header(epoch_header);
        Epoch epoch = 0;
        if (std::from_chars(text.data(), text.data() + text.size(), epoch).ec != std::errc()) {
            throw Error(code::bad_request, "only a coordinator may ask this, with its epoch");
        }
        return epoch;
    }

    std::string handle(const http::Request& request) {
        if (request.match("GET /v1/status")) return encode(self());
        agent_.obey(epoch_of(request));
        if (request.match("POST /v1/cutovers")) {
            return encode(
                agent_.cutovers().submit(decode<CutoverRequest>(request.body), seconds(1)));
        }
        if (request.match("POST /v1/wake")) {
            beat();
            return encode(Nothing{});
        }
        if (!libvirt_slots_.try_acquire_for(seconds(3))) {
            throw Error(code::unreachable, "libvirtd does not answer",
                        "Check libvirtd on " + config_.name + ".");
        }
        const auto release = [](Slots* slots) { slots->release(); };
        const std::unique_ptr<Slots, decltype(release)> slot(&libvirt_slots_);
        return handle_with_libvirt(request);
    }

    std::string handle_with_libvirt(const http::Request& request) {
        if (request.match("POST /v1/inventory")) {
            const bool guarded =
                access((config_.hooks_dir / "qemu.d/poolshift-guard").c_str(), X_OK) == 0;
            return encode(
                HostReport{.host = config_.name,
                           .guarded = guarded,
                           .domains = agent_.inventory(decode<InventoryRequest>(request.body))});
        }
        if (request.match("POST /v1/access")) {
            agent_.check_access(decode<AccessRequest>(request.body));
        } else if (request.match("POST /v1/repoint")) {
            agent_.repoint(decode<RepointRequest>(request.body));
        } else if (request.match("POST /v1/throttle")) {
            agent_.throttles().apply(decode<Throttle>(request.body));
        } else if (request.match("POST /v1/unthrottle")) {
            agent_.throttles().lift(decode<Throttle>(request.body));
        } else {
            http::throw_no_route(request);
        }
        return encode(Nothing{});
    }

    using Slots = std::counting_semaphore<max_libvirt_requests>;

    AgentConfig config_;
    std::timed_mutex beat_mutex_;
    http::LeaderClient leader_;
    std::unique_ptr<StateFolder> folder_;
    std::unique_ptr<Hypervisor> hypervisor_;
    Host host_;
    Agent agent_;
    Slots libvirt_slots_{max_libvirt_requests};
};

}  // namespace

int run(int argc, char** argv, Effects& effects) {
    return run_daemon(argc, argv, "poolshift-agent",
                      "Reports this host's RBD attachments, and switches its guests' disks.",
                      [&](const Config& config) {
                          if (!config.agent)
                              throw Error(code::bad_config,
                                          "the configuration has no [agent] section", "Add one.");
                          Service(config, *config.agent, effects).serve();
                      });
}

}  // namespace poolshift::agent
