#pragma once

#include <functional>
#include <memory>

#include "agents/host/calls_under_way.hpp"
#include "agents/host/state_folder.hpp"
#include "poolshift/model/effects.hpp"
#include "poolshift/model/hypervisor.hpp"
#include "poolshift/model/messages.hpp"
#include "poolshift/model/storage/client.hpp"

namespace poolshift::agent {

/// Runs a task that outlives the call.
using Spawn = std::function<void(std::function<void()>)>;

/// Calls the function from the given time on until it returns true, even if the caller is stuck.
/// Destroying the result stops the calls, and waits for one that is under way.
using SetAlarm = std::function<std::shared_ptr<void>(Time, std::function<bool()>)>;

/// Has libvirt load the status of a running domain that it calls shut off. Returns why that cannot
/// be done, or nothing on success.
using FindLostGuest = std::function<std::optional<Problem>(const std::string& uuid)>;

struct QemuProcess {
    std::string domain{};
    std::string uuid{};
    int pid = 0;
};
POOLSHIFT_FIELDS(QemuProcess, domain, uuid, pid)

using FindQemu = std::function<std::optional<QemuProcess>(const Domain&)>;

/// Ends a suspension that the agent cannot end, because it is dead or stopped.
class Resumer {
public:
    virtual ~Resumer() = default;

    /// Has that run of the guest resumed, if it is paused, at the deadline or when the agent dies.
    virtual void arm(const DiskRef& disk, int run, Time deadline) = 0;
    /// Disarms it, and leaves a note for the agent's successor that the suspension has ended.
    virtual void note_resumed(const std::string& uuid) = 0;
    /// Also takes that note away, so call it once the agent's own record has no suspension.
    virtual void disarm(const std::string& uuid) = 0;
    /// Returns whether the suspension that began at `since` has ended since the resumer was last
    /// armed. A later pause is someone else's.
    virtual bool has_resumed(const std::string& uuid, Time since) = 0;

    /// Has the resumer call `withdraw_name` (claim.hpp) for this source, and any others that the
    /// guest has: when the agent dies, before any resume, when the guest runs after the deadline,
    /// or at the `latest`.
    virtual void watch_name(const std::string& uuid, const ImageRef& source, Time deadline,
                            Time latest) = 0;
    virtual void leave_name(const std::string& uuid) = 0;
};

/// Holds everything that the agent acts on.
struct Host {
    Hypervisor& hypervisor;
    OpenStorage open_storage;
    StateFolder& folder;
    Clock& clock;
    Effects& effects;
    SetAlarm set_alarm;
    Resumer& resumer;
    FindLostGuest find_lost_guest;
    FindQemu find_qemu;
    mutable CallsUnderWay calls{};

    bool still_runs(const QemuProcess& qemu) const {
        const auto found = find_qemu({qemu.uuid, qemu.domain});
        return found && found->pid == qemu.pid;
    }
};

/// Says which of a cutover's images a disk's XML names.
enum class Side { source, overlay, destination, elsewhere };

inline Side side_of(const DiskSource& source, const CutoverRequest& request,
                    const ImageSpec& overlay) {
    const auto& relocation = request.relocation;
    if (names_image(source, relocation.from, relocation.clusters)) return Side::source;
    if (names_image(source, relocation.to.image, relocation.clusters)) return Side::destination;
    return !overlay.name.empty() && source.path == overlay.path() ? Side::overlay : Side::elsewhere;
}

}  // namespace poolshift::agent
