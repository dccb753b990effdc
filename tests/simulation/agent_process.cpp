#include "tests/simulation/agent_process.hpp"

namespace poolshift::testing {

AgentProcess::AgentProcess(Scene& scene, FakeHost& libvirt, FakeFolder& folder)
    : scene_(scene),
      libvirt_(libvirt),
      host_{libvirt,
            [&scene](const OnConnect& announce) { return scene.ceph_.connect(announce); },
            folder,
            scene.world_,
            scene.effects_,
            [this](Time at, std::function<bool()> ring) {
                auto alarm = std::make_shared<Alarm>(Alarm{at, std::move(ring)});
                alarm_ = alarm;
                return alarm;
            },
            resumer_,
            [this](const std::string& /*uuid*/) { return find_lost_guest(); },
            [this](const Domain& /*domain*/) { return find_qemu(); }} {
    resumer_.withdraw = [&scene](const ImageRef& source) {
        try {
            withdraw_name(*scene.ceph_.connect(), source);
        } catch (const Error& error) {
            scene.note(error.what());
        }
    };
}

void AgentProcess::work(const std::function<void()>& task) {
    scene_.in_agent_ = true;
    scene_.in_readers_agent_ = &libvirt_ == &scene_.reader_;
    const auto leave = [&] { scene_.in_agent_ = scene_.in_readers_agent_ = in_thread_ = false; };
    try {
        task();
        leave();
    } catch (const Crash&) {
        leave();
        const bool was_suspended = libvirt_.alive() && libvirt_.paused;
        waiting_ = {};
        agent_.reset();
        resumer_.note_agents_death();
        watch_suspension();
        if (was_suspended && !libvirt_.paused) scene_.note_resume_without_agent();
        const bool away = std::exchange(scene_.host_away_, false);
        returns_ = scene_.world_.now() + Millis(scene_.below(away ? 60000 : 3000));
        throw Error(code::unreachable, "the agent died");
    } catch (const Error& error) {
        leave();
        throw Error(error.problem());
    }
}

void AgentProcess::run(const std::function<void()>& thread) {
    in_thread_ = true;
    try {
        thread();
    } catch (const GiveWay&) {
        waiting_ = thread;
    }
    in_thread_ = false;
}

void AgentProcess::give_way() {
    if (!in_thread_ || !scene_.shared_ || watching_ || scene_.stalling_ || scene_.starting_) return;
    const auto domain = libvirt_.describe();
    const auto* live = domain.disk(Definition::live, "vda");
    if (live != nullptr && live->job && live->job->ready && !alarm_.lock() && scene_.chance(2))
        throw GiveWay{};
}

void AgentProcess::start() try {
    work([&] { agent_.emplace(host_, [this](const auto& thread) { run(thread); }).recover(); });
} catch (const Error& error) {
    scene_.note(error.what());
}

void AgentProcess::take_turn() try {
    if (!agent_ && scene_.world_.now() >= returns_) return start();
    if (const auto thread = std::exchange(waiting_, {})) work([&] { run(thread); });
} catch (const Error& error) {
    scene_.note(error.what());
}

void AgentProcess::call(Epoch epoch, const std::function<void(agent::Agent&)>& request) {
    if (!agent_ || scene_.fault(60)) throw Error(code::unreachable, "the request was lost");
    for (int copies = scene_.chance(10) ? 2 : 1; copies > 0; --copies) {
        work([&] {
            agent_.value().accept_epoch(epoch);
            request(agent_.value());
        });
    }
    if (scene_.fault(60)) throw Error(code::unreachable, "the reply was lost");
}

void AgentProcess::watch_suspension() {
    if (std::exchange(watching_, true)) return;
    const auto faults = std::exchange(scene_.faults_left_, 0);
    const auto now = scene_.world_.now();
    if (const auto alarm = alarm_.lock(); alarm && now >= alarm->at && alarm->ring())
        alarm_.reset();
    resumer_.take_turn(now);
    scene_.faults_left_ = faults;
    watching_ = false;
}

std::optional<agent::QemuProcess> AgentProcess::find_qemu() const {
    if (scene_.in_container_ || !libvirt_.alive()) return std::nullopt;
    const auto domain = libvirt_.describe();
    return agent::QemuProcess{domain.name, domain.uuid, libvirt_.pid()};
}

/// Half of the hosts have no way to restart libvirtd.
std::optional<Problem> AgentProcess::find_lost_guest() {
    if (!libvirt_.lost || scene_.chance(2))
        return Problem{code::guest_lost_by_libvirt, "it stays lost"};
    libvirt_.lost = false;
    return std::nullopt;
}

}  // namespace poolshift::testing
