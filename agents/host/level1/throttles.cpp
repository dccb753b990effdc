#include "agents/host/level1/throttles.hpp"

#include "poolshift/model/codec.hpp"

namespace poolshift::agent::level1 {
namespace {

constexpr auto file_prefix = "throttle-";

std::unique_lock<std::timed_mutex> take_turn(std::timed_mutex& mutex) {
    std::unique_lock lock(mutex, std::chrono::seconds(5));
    if (!lock) throw Error(code::busy, "libvirt has not finished an earlier change of limits");
    return lock;
}

}  // namespace

Throttles::Throttles(const Host& host) : host_(host) {
    for (const auto& [name, content] : host.folder.read(file_prefix)) {
        const auto throttle = decode<Throttle>(content);
        leased_[throttle.move] = {throttle, host.clock.now()};
    }
}

void Throttles::apply(const Throttle& throttle) {
    check_move_id(throttle.move);
    const auto turn = take_turn(change_mutex_);
    host_.folder.write(file_prefix + throttle.move, encode(throttle));
    {
        const std::scoped_lock lock(mutex_);
        leased_[throttle.move] = {throttle, host_.clock.now()};
    }
    host_.effects.run(throttle.move, "apply-throttle",
                      [&] { host_.hypervisor.set_limits(throttle.disk, throttle.limited); });
}

void Throttles::lift(const Throttle& throttle) {
    check_move_id(throttle.move);
    const auto turn = take_turn(change_mutex_);
    host_.hypervisor.await_earlier_calls(throttle.disk);
    if (const auto domain = host_.hypervisor.domain(throttle.disk.domain)) {
        const auto* disk = domain->disk(domain->active() ? Definition::live : Definition::saved,
                                        throttle.disk.target);
        // Other limits are not ours: the guest has restarted, or an operator has set them.
        if (disk != nullptr && disk->limits == throttle.limited) {
            host_.effects.run(throttle.move, "lift-throttle", [&] {
                host_.hypervisor.set_limits(throttle.disk, throttle.original);
            });
        }
    }
    host_.folder.remove(file_prefix + throttle.move);
    const std::scoped_lock lock(mutex_);
    leased_.erase(throttle.move);
}

void Throttles::renew(const std::vector<std::string>& moves) {
    const std::scoped_lock lock(mutex_);
    for (const auto& move : moves) {
        if (const auto found = leased_.find(move); found != leased_.end())
            found->second.renewed = host_.clock.now();
    }
}

void Throttles::lift_expired() { lift_older_than(host_.clock.now() - lease); }

void Throttles::lift_all() { lift_older_than(Time::max()); }

void Throttles::lift_older_than(Time time) {
    std::unique_lock lock(mutex_);
    const auto all = leased_;
    lock.unlock();
    for (const auto& [move, leased] : all) {
        if (leased.renewed < time) lift(leased.throttle);
    }
}

}  // namespace poolshift::agent::level1
