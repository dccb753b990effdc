#pragma once

#include <random>

#include "tests/fakes/fake_store.hpp"
#include "tests/simulation/promises.hpp"

namespace poolshift::testing {

/// SIGKILL of whichever process is acting.
struct Crash {};

/// The fakes of one schedule, and the faults that its seed brings upon them.
struct Scene {
    Scene(std::uint64_t seed, bool trace) : random_(seed), trace_(trace), seed_(seed) {}

    std::uint64_t below(std::uint64_t limit) { return random_() % limit; }
    bool chance(std::uint64_t one_in) { return below(one_in) == 0; }
    Promises& any_disk() { return disks_.at(below(disks_.size())); }
    std::vector<ImageSpec> choose_sources();
    Millis clock_error() { return Millis(below(120'000)) - std::chrono::seconds(60); }
    void note(std::string_view what) const;

    /// Faults come in bursts: the worst cases need several close together.
    bool fault(std::uint64_t one_in);
    void inject(bool in_libvirt, bool agent_has_started);
    /// The worst moments for a resume or a death, which chance alone would seldom bring.
    void strike_at_rare_moments();
    void fill_a_disk(Time until);
    /// Ceph, or the agent's disk, holds the caller for longer than any guest may be suspended.
    void stall(bool agent_has_started);
    void meddle_with_guest(std::uint64_t kind);
    /// What a backup, the guest's owner, an operator or a time service does.
    void be_a_neighbour();
    /// Ends what a neighbour has begun, if libvirt lets it.
    void let_neighbours_finish();
    /// Lets the guest write, and looks at what its volume's name opens.
    void note_resume_without_agent();
    void write_once(Promises& disk);
    void rename_own_image(const Promises& disk);
    void change_snapshots(Promises& disk);

    std::mt19937_64 random_;
    bool trace_;
    std::uint64_t seed_;
    World world_;
    Effects effects_;
    FakeCeph ceph_{world_};
    FakeStore store_{world_};
    FakeFolder folder_{world_};
    const int level_ = chance(4) ? 2 : 3;
    /// The agent cannot see the host's processes, so it has to believe a ping.
    const bool in_container_ = chance(4);
    /// A guest on a second host reads the one disk too. Only that host's agent meets faults.
    const bool shared_ = chance(8);
    /// The disks get a new connection, and are not moved.
    const bool reconnects_ = seed_ % 5 == 0 && level_ > 2 && !shared_;
    /// Between clusters, the overlay's block copy runs in the background.
    const PoolSpec fast_{std::string(seed_ % 5 == 1 ? "far" : default_cluster), "fast"};
    const std::vector<ImageSpec> sources_ = choose_sources();
    FakeHost host_{ceph_, sources_};
    FakeHost reader_{ceph_, sources_, "other-"};
    std::vector<Promises> disks_;
    /// The guest's host has its own in `ceph_`.
    Millis coordinators_clock_error_{};
    Millis rescuers_clock_error_{};

    std::uint64_t faults_left_ = 0;
    int steps_ = 0;
    int last_value_ = 0;
    int last_fault_ = -100;
    /// Some schedules keep their faults for the rare moments, which come too late for most.
    bool saves_faults_ = chance(10);
    Time neighbours_finish_{};
    bool in_agent_ = false;
    bool in_readers_agent_ = false;
    bool stalling_ = false;
    /// QEMU is to die this many steps from now.
    int qemu_dies_in_ = 0;
    bool starting_ = false;
    bool host_away_ = false;
    /// Whether the guest's owner left it paused.
    bool should_be_paused_ = false;
    bool cancel_ = false;
    bool depose_ = false;
    bool restarts_ = false;
    /// A start was refused for a doubt. More starts would hold the agent still for ever.
    bool starts_given_up_ = false;
    Meddling meddled_;
};

}  // namespace poolshift::testing
