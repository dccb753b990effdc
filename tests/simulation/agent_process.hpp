#pragma once

#include "agents/host/agent.hpp"
#include "tests/simulation/scene.hpp"

namespace poolshift::testing {

/// One host's agent, which dies and returns. Its threads run within the calls that start them.
class AgentProcess {
public:
    AgentProcess(Scene& scene, FakeHost& libvirt, FakeFolder& folder);

    const agent::Host& host() const { return host_; }
    bool lives() const { return agent_.has_value(); }
    /// Throws as the network would.
    void call(Epoch epoch, const std::function<void(agent::Agent&)>& request);
    void start();
    /// Starts it if that is due, and lets a cutover go on that has given way.
    void take_turn();
    /// Its watchdog and its second process. They meet no faults.
    void watch_suspension();
    /// For each sleep. A reader's cutover waits for the coordinator, which needs a turn for that.
    void give_way();

private:
    struct Alarm {
        Time at;
        std::function<bool()> ring;
    };
    struct GiveWay {};

    void work(const std::function<void()>& task);
    void run(const std::function<void()>& thread);
    std::optional<agent::QemuProcess> find_qemu() const;
    std::optional<Problem> find_lost_guest();

    Scene& scene_;
    FakeHost& libvirt_;
    FakeResumer resumer_{libvirt_};
    std::weak_ptr<Alarm> alarm_;
    agent::Host host_;
    std::optional<agent::Agent> agent_;
    std::function<void()> waiting_;
    Time returns_{};
    bool watching_ = false;
    bool in_thread_ = false;
};

}  // namespace poolshift::testing
