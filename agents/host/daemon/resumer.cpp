#include "agents/host/daemon/resumer.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <future>
#include <iomanip>
#include <sstream>

#include "poolshift/ceph/ceph.hpp"
#include "poolshift/cutover/claim.hpp"
#include "poolshift/hypervisor/libvirt.hpp"
#include "poolshift/model/storage/storage.hpp"
#include "poolshift/support/files.hpp"

namespace poolshift::agent {
namespace {

using SteadyClock = std::chrono::steady_clock;

constexpr Millis poll_interval{20};
/// systemd starts the next agent only once this process has gone.
constexpr unsigned seconds_after_agent = 10;
/// The resumer waits only this long for Ceph before it resumes the guest.
constexpr Millis longest_withdrawal = std::chrono::seconds(1);
constexpr std::size_t longest_message = 4096;

std::filesystem::path stamp_of(const std::filesystem::path& folder, const std::string& uuid) {
    return folder / (uuid + ".resumed");
}

/// Runs in the resumer's process, and takes these messages from the agent:
/// - "arm UUID MILLISECONDS TARGET RUN ARMED-AT", and "disarm UUID"
/// - "watch UUID MILLISECONDS MILLISECONDS POOL ID", and "leave UUID"
class Child {
public:
    Child(const Config& config, int socket)
        : folder_(config.agent.value().state_dir),
          clusters_(config.clusters),
          hypervisor_(open_libvirt(config.agent.value().libvirt_uri)),
          socket_(socket) {}

    [[noreturn]] void run() {
        while (agent_lives_ || !is_idle() || !withdrawn_.empty()) {
            listen(is_idle() ? -1 : int(poll_interval.count()));
            if (!agent_lives_) names_.merge(withdrawn_);
            for (const auto& [uuid, name] : std::map(names_)) {
                const auto now = SteadyClock::now();
                if (!agent_lives_ || now >= name.latest || (now >= name.deadline && runs(uuid)))
                    withdraw(uuid);
            }
            for (const auto& [uuid, suspension] : std::map(suspensions_)) {
                if (is_due(uuid)) resume({uuid, suspension.target});
            }
        }
        for (const auto& done : withdrawals_) done.wait();
        std::_Exit(EXIT_SUCCESS);
    }

private:
    struct Suspension {
        SteadyClock::time_point deadline{};
        std::string target{};
        int run = 0;
        std::string armed_at{};
    };

    struct Name {
        SteadyClock::time_point deadline{};
        SteadyClock::time_point latest{};
        std::set<ImageRef> sources{};
    };

    bool is_idle() const { return suspensions_.empty() && names_.empty(); }

    /// Handles all waiting messages, after waiting up to `milliseconds` for the first.
    void listen(int milliseconds) {
        if (!agent_lives_) return real_clock().sleep(poll_interval);
        for (pollfd ready{socket_, POLLIN, 0}; agent_lives_ && poll(&ready, 1, milliseconds) > 0;
             milliseconds = 0) {
            std::array<char, longest_message> message{};
            agent_lives_ = recv(socket_, message.data(), message.size() - 1, 0) > 0;
            handle_message(std::istringstream(message.data()));
        }
        if (!agent_lives_) alarm(seconds_after_agent);
    }

    void handle_message(std::istringstream words) {
        std::string verb;
        std::string uuid;
        Millis::rep left = 0;
        words >> verb >> uuid >> left;
        const auto deadline = SteadyClock::now() + Millis(left);
        if (verb == "arm") {
            auto& next = suspensions_[uuid] = {deadline};
            words >> next.target >> next.run >> next.armed_at;
        } else if (verb == "watch") {
            std::string pool;
            std::string id;
            words >> left >> std::quoted(pool) >> id;
            names_[uuid].latest = SteadyClock::now() + Millis(left);
            names_[uuid].deadline = deadline;
            names_[uuid].sources.insert({PoolSpec::parse(pool), id});
        } else if (verb == "disarm") {
            suspensions_.erase(uuid);
        } else {
            names_.erase(uuid);
            withdrawn_.erase(uuid);
        }
    }

    bool runs(const std::string& uuid) const try {
        return hypervisor_->domain(uuid).value_or(Domain{}).state == DomainState::running;
    } catch (const Error&) {
        return false;
    }

    bool is_due(const std::string& uuid) const {
        const auto found = suspensions_.find(uuid);
        return found != suspensions_.end() &&
               (!agent_lives_ || SteadyClock::now() >= found->second.deadline);
    }

    void withdraw(const std::string& uuid) {
        const auto name = names_.extract(uuid);
        if (name.empty()) return;
        if (agent_lives_) withdrawn_[uuid] = name.mapped();
        std::erase_if(withdrawals_, [](const auto& done) {
            return done.wait_for(Millis(0)) == std::future_status::ready;
        });
        const auto withdraw_all = [this, sources = name.mapped().sources] {
            const auto storage = ceph::open_storage(clusters_);
            const std::vector all(sources.begin(), sources.end());
            for_each_index(all.size(), all.size(),
                           [&](std::size_t index) { withdraw_name(*storage, all[index]); });
        };
        withdrawals_.emplace_back(std::async(std::launch::async, withdraw_all))
            .wait_for(longest_withdrawal);
    }

    void resume(const DiskRef& disk) try {
        const auto& uuid = disk.domain;
        // The call to suspend may have taken all this time, and the agent then asks for more.
        hypervisor_->await_earlier_calls(disk);
        const auto domain = hypervisor_->domain(uuid).value_or(Domain{});
        listen(int(poll_interval.count()));
        if (!is_due(uuid)) return;
        const auto suspension = suspensions_.at(uuid);
        const bool same_run = domain.active() && domain.run == suspension.run;
        if (same_run && domain.state == DomainState::paused) {
            // A slow agent may begin another suspension during `withdraw`, so the resume is left to
            // the next round, which checks again.
            if (names_.contains(uuid)) return withdraw(uuid);
            hypervisor_->resume(uuid);
            log::warning("resumer", domain.name + " is resumed, since the agent has not done that");
        } else if (same_run && agent_lives_) {
            // The agent may yet suspend the guest.
            return;
        }
        suspensions_.erase(uuid);
        if (same_run) write_file(stamp_of(folder_, uuid), suspension.armed_at);
    } catch (const Error& error) {
        log::debug("resumer", error.what());
    }

    std::filesystem::path folder_;
    Clusters clusters_;
    std::unique_ptr<Hypervisor> hypervisor_;
    int socket_;
    bool agent_lives_ = true;
    std::map<std::string, Suspension> suspensions_;
    std::map<std::string, Name> names_;
    /// A slow agent may give these names after all, so they are withdrawn again if it dies.
    std::map<std::string, Name> withdrawn_;
    std::vector<std::future<void>> withdrawals_;
};

bool tell(int socket, const std::string& message) {
    return send(socket, message.data(), message.size(), MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
}

[[noreturn]] void throw_gone() {
    throw Error(code::internal, "the process that resumes guests in the agent's place is not there",
                "Start the agent again.");
}

}  // namespace

ResumerProcess::ResumerProcess(const Config& config) : folder_(config.agent.value().state_dir) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_gone();
    pid_ = fork();
    if (pid_ < 0) throw_gone();
    socket_ = ends.at(pid_ == 0 ? 1 : 0);
    close(ends.at(pid_ == 0 ? 0 : 1));
    if (pid_ > 0) return;
    // The child keeps the agent's signal mask, so it survives the SIGTERM that systemd sends when
    // the agent dies.
    setsid();
    Child(config, socket_).run();
}

void ResumerProcess::arm(const DiskRef& disk, int run, Time deadline) {
    const std::lock_guard lock(mutex_);
    std::filesystem::remove(stamp_of(folder_, disk.domain));
    const auto now = real_clock().now();
    armed_at_[disk.domain] = last_armed_at_ = std::max(now, last_armed_at_ + Millis(1));
    if (!tell(socket_, fmt::format("arm {} {} {} {} {}", disk.domain, (deadline - now).count(),
                                   disk.target, run, to_string(last_armed_at_))))
        throw_gone();
}

void ResumerProcess::note_resumed(const std::string& uuid) {
    const std::lock_guard lock(mutex_);
    // The note need not outlast the host, and a full disk must not keep the resumer armed.
    if (const auto armed = armed_at_.find(uuid); armed != armed_at_.end())
        std::ofstream(stamp_of(folder_, uuid)) << to_string(armed->second);
    tell(socket_, "disarm " + uuid);
}

void ResumerProcess::disarm(const std::string& uuid) {
    const std::lock_guard lock(mutex_);
    armed_at_.erase(uuid);
    tell(socket_, "disarm " + uuid);
    std::filesystem::remove(stamp_of(folder_, uuid));
}

bool ResumerProcess::has_resumed(const std::string& uuid, Time since) {
    const std::lock_guard lock(mutex_);
    const auto stamp = read_file(stamp_of(folder_, uuid), 64);
    // If `armed_at_` has no entry, an earlier agent armed the resumer. These times sort as text.
    return stamp >= to_string(armed_at_.contains(uuid) ? armed_at_.at(uuid) : since);
}

void ResumerProcess::watch_name(const std::string& uuid, const ImageRef& source, Time deadline,
                                Time latest) {
    const auto now = real_clock().now();
    std::ostringstream message;
    message << "watch " << uuid << ' ' << (deadline - now).count() << ' ' << (latest - now).count()
            << ' ' << std::quoted(to_string(source.pool)) << ' ' << source.id;
    if (!tell(socket_, message.str())) throw_gone();
}

void ResumerProcess::leave_name(const std::string& uuid) { tell(socket_, "leave " + uuid); }

void ResumerProcess::require_alive() const {
    if (waitpid(pid_, nullptr, WNOHANG) != 0) throw_gone();
}

}  // namespace poolshift::agent
