#include "agents/host/daemon/hook.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <mutex>

#include "agents/guard/socket.hpp"
#include "poolshift/hypervisor/libvirt.hpp"
#include "poolshift/model/levels.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift::agent {
namespace {

std::filesystem::path hook_of(const AgentConfig& config) {
    return config.hooks_dir / "qemu.d/poolshift-guard";
}

}  // namespace

void write_hook(const AgentConfig& config) {
    const auto guard =
        std::filesystem::read_symlink("/proc/self/exe").replace_filename("poolshift-guard");
    create_directories(hook_of(config).parent_path());
    // libvirt starts no guest if a hook fails. So the script fails only on a refusal, and not if
    // the guard is missing, crashes, or may not be run. The file is named twice: under AppArmor the
    // guard gets no variables, and the guard of release 0.1 reads no argument.
    constexpr auto script = R"sh(#!/bin/sh
# Written by poolshift-agent {0}.
said=$(POOLSHIFT_GUARD_FILE={2} {1} "$@" {2} 2>&1) && exit 0
printf '%s\n' "$said" >&2
case "
$said" in *"
poolshift-guard: "*) exit 1 ;; esac
)sh";
    write_file(hook_of(config),
               fmt::format(script, version(), shell_word(guard.string()),
                           shell_word((config.state_dir / "guard").string())),
               std::filesystem::perms(0755));
}

bool has_hook(const AgentConfig& config) { return access(hook_of(config).c_str(), X_OK) == 0; }

void prove_guard(const AgentConfig& config) {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    const auto answer = failure_to_start(config.libvirt_uri, probe_domain);
    if (answer.find(probe_refusal(config.state_dir / "guard")) != std::string::npos) return;
    throw Error(
        code::unhealthy,
        fmt::format("its hook is in place, but did not stop a trial start: {:.500}", answer),
        "Reload libvirtd or virtqemud, which looks for hooks only then. If that does not "
        "help, see \"The guard\" in docs/stacks.md.");
}

}  // namespace poolshift::agent
