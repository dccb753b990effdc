#include "agents/host/qemu_process.hpp"

#include <fmt/core.h>

#include <charconv>

#include "poolshift/support/files.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::agent {
namespace {

/// Zero if libvirt lists none.
int listed_pid(const std::filesystem::path& folder, const std::string& domain) {
    const auto text = read_file(folder / (domain + ".pid"), 64).value_or("");
    int pid = 0;
    std::from_chars(text.data(), text.data() + text.size(), pid);
    return pid;
}

bool runs(const QemuProcess& qemu) {
    const auto words = read_file(fmt::format("/proc/{}/cmdline", qemu.pid), 16 * mib).value_or("");
    return words.find(fmt::format("-uuid{}{}", '\0', qemu.uuid)) != std::string::npos;
}

}  // namespace

std::optional<QemuProcess> find_qemu(const std::filesystem::path& folder,
                                     const Domain& domain) try {
    const QemuProcess qemu{domain.name, domain.uuid, listed_pid(folder, domain.name)};
    return runs(qemu) ? std::optional(qemu) : std::nullopt;
} catch (const Error&) {
    return std::nullopt;
}

bool has_ended(const std::filesystem::path& folder, const QemuProcess& qemu) try {
    return listed_pid(folder, qemu.domain) != qemu.pid && !runs(qemu);
} catch (const Error&) {
    return false;
}

}  // namespace poolshift::agent
