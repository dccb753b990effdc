#include "agents/host/resumer.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <sstream>

#include "poolshift/hypervisor/libvirt.hpp"
#include "poolshift/support/files.hpp"

namespace poolshift::agent {
namespace {

using SteadyClock = std::chrono::steady_clock;

constexpr Millis poll_interval{20};
/// systemd starts the next agent only once this process has gone.
constexpr unsigned seconds_after_agent = 10;

std::filesystem::path stamp_of(const std::filesystem::path& folder, const std::string& uuid) {
    return folder / (uuid + ".resumed");
}

/// Each message is "UUID TARGET RUN MILLISECONDS ARMED-AT" to arm it, or the UUID alone.
class Child {
public:
    Child(const AgentConfig& config, int socket)
        : folder_(config.state_dir),
          hypervisor_(open_libvirt(config.libvirt_uri)),
          socket_(socket) {}

    [[noreturn]] void run() {
        while (agent_lives_ || !suspensions_.empty()) {
            listen(suspensions_.empty() ? -1 : int(poll_interval.count()));
            for (const auto& [uuid, suspension] : std::map(suspensions_)) {
                if (is_due(uuid)) resume({uuid, suspension.target});
            }
        }
        std::_Exit(EXIT_SUCCESS);
    }

private:
    struct Suspension {
        std::string target{};
        int run = 0;
        SteadyClock::time_point deadline{};
        std::string armed_at{};
    };

    /// Takes all the messages that there are, after waiting that long for the first.
    void listen(int milliseconds) {
        if (!agent_lives_) return real_clock().sleep(poll_interval);
        for (pollfd ready{socket_, POLLIN, 0}; agent_lives_ && poll(&ready, 1, milliseconds) > 0;
             milliseconds = 0) {
            std::array<char, 256> message{};
            agent_lives_ = recv(socket_, message.data(), message.size() - 1, 0) > 0;
            std::istringstream words(message.data());
            std::string uuid;
            Suspension next;
            Millis::rep left = 0;
            if (words >> uuid >> next.target >> next.run >> left >> next.armed_at) {
                next.deadline = SteadyClock::now() + Millis(left);
                suspensions_[uuid] = next;
            } else {
                suspensions_.erase(uuid);
            }
        }
        if (!agent_lives_) alarm(seconds_after_agent);
    }

    bool is_due(const std::string& uuid) const {
        const auto found = suspensions_.find(uuid);
        return found != suspensions_.end() &&
               (!agent_lives_ || SteadyClock::now() >= found->second.deadline);
    }

    void resume(const DiskRef& disk) try {
        const auto& uuid = disk.domain;
        // The suspension itself may have taken all this time, and the agent then asks for more.
        hypervisor_->await_earlier_calls(disk);
        const auto domain = hypervisor_->domain(uuid).value_or(Domain{});
        listen(int(poll_interval.count()));
        if (!is_due(uuid)) return;
        const auto suspension = suspensions_.at(uuid);
        const bool same_run = domain.active() && domain.run == suspension.run;
        if (same_run && domain.state == DomainState::paused) {
            hypervisor_->resume(uuid);
            log::warning("resumer", domain.name + " is resumed, since the agent has not done that");
        } else if (same_run && agent_lives_) {
            // It may yet suspend the guest.
            return;
        }
        suspensions_.erase(uuid);
        if (same_run) write_file(stamp_of(folder_, uuid), suspension.armed_at);
    } catch (const Error& error) {
        log::debug("resumer", error.what());
    }

    std::filesystem::path folder_;
    std::unique_ptr<Hypervisor> hypervisor_;
    int socket_;
    bool agent_lives_ = true;
    std::map<std::string, Suspension> suspensions_;
};

bool tell(int socket, const std::string& message) {
    return send(socket, message.data(), message.size(), MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
}

[[noreturn]] void throw_gone() {
    throw Error(code::internal, "the process that resumes guests in the agent's place is not there",
                "Start the agent again.");
}

}  // namespace

ResumerProcess::ResumerProcess(const AgentConfig& config) : folder_(config.state_dir) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_gone();
    pid_ = fork();
    if (pid_ < 0) throw_gone();
    socket_ = ends.at(pid_ == 0 ? 1 : 0);
    close(ends.at(pid_ == 0 ? 0 : 1));
    if (pid_ > 0) return;
    // It keeps the agent's mask, so the SIGTERM for a dead service's other processes passes it by.
    setsid();
    Child(config, socket_).run();
}

void ResumerProcess::arm(const DiskRef& disk, int run, Time deadline) {
    const std::lock_guard lock(mutex_);
    std::filesystem::remove(stamp_of(folder_, disk.domain));
    const auto now = real_clock().now();
    armed_at_[disk.domain] = last_armed_at_ = std::max(now, last_armed_at_ + Millis(1));
    if (!tell(socket_, fmt::format("{} {} {} {} {}", disk.domain, disk.target, run,
                                   (deadline - now).count(), to_string(last_armed_at_))))
        throw_gone();
}

void ResumerProcess::disarm(const std::string& uuid) {
    const std::lock_guard lock(mutex_);
    armed_at_.erase(uuid);
    tell(socket_, uuid);
    std::filesystem::remove(stamp_of(folder_, uuid));
}

bool ResumerProcess::has_resumed(const std::string& uuid, Time since) {
    const std::lock_guard lock(mutex_);
    const auto stamp = read_file(stamp_of(folder_, uuid), 64);
    // Otherwise it was an earlier agent that armed it. Such times sort as text.
    return stamp >= to_string(armed_at_.contains(uuid) ? armed_at_.at(uuid) : since);
}

void ResumerProcess::require_alive() const {
    if (waitpid(pid_, nullptr, WNOHANG) != 0) throw_gone();
}

}  // namespace poolshift::agent
