#include "agents/host/qemu_process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <charconv>

#include "poolshift/support/files.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::agent {
namespace {

/// Returns the pid in libvirt's pid file, or zero if there is none.
int listed_pid(const std::filesystem::path& folder, const std::string& name) {
    const auto text = read_file(folder / (name + ".pid"), 64).value_or("");
    int pid = 0;
    std::from_chars(text.data(), text.data() + text.size(), pid);
    return pid;
}

bool has_words(int pid, std::string_view words) {
    const auto all = read_file(fmt::format("/proc/{}/cmdline", pid), 16 * mib).value_or("");
    return all.find(words) != std::string::npos;
}

bool runs(const QemuProcess& qemu) {
    return has_words(qemu.pid, fmt::format("-uuid{}{}", '\0', qemu.uuid));
}

/// libvirt leaves QEMU a lock on its pid file, which the kernel shows to every namespace.
bool is_locked(const std::filesystem::path& file) {
    const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
    struct flock lock{};
    lock.l_type = F_WRLCK;
    const bool locked = fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(descriptor);
    return locked;
}

}  // namespace

std::optional<QemuProcess> find_qemu(const std::filesystem::path& folder,
                                     const Domain& domain) try {
    const QemuProcess qemu{domain.name, domain.uuid, listed_pid(folder, domain.name)};
    return is_locked(folder / (domain.name + ".pid")) || runs(qemu) ? std::optional(qemu)
                                                                    : std::nullopt;
} catch (const Error&) {
    return std::nullopt;
}

}  // namespace poolshift::agent
