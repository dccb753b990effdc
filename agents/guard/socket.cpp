#include "agents/guard/socket.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <memory>
#include <thread>

#include "poolshift/model/codec.hpp"
#include "poolshift/support/log.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::agent {
namespace {

/// libvirt holds the domain's lock while it waits for the guard.
constexpr timeval longest_wait{60, 0};
constexpr std::size_t longest_message = 16 * kib;

class Socket {
public:
    explicit Socket(int descriptor = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0))
        : descriptor_(descriptor) {
        for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
            setsockopt(descriptor_, SOL_SOCKET, option, &longest_wait, sizeof longest_wait);
    }
    Socket(const Socket&) = delete;
    Socket& operator=(const Socket&) = delete;
    ~Socket() { close(descriptor_); }

    int get() const { return descriptor_; }

    /// `call` is bind or connect.
    bool reach(const std::filesystem::path& path, decltype(connect) call) const {
        sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
        errno = ENAMETOOLONG;
        return path.native().copy(address.sun_path, sizeof address.sun_path) <
                   sizeof address.sun_path &&
               call(descriptor_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
    }

    void send(const std::string& message) const {
        ::send(descriptor_, message.data(), message.size(), MSG_NOSIGNAL);
    }

    /// Returns an empty string on any failure.
    std::string receive() const {
        std::string message(longest_message, '\0');
        const auto length = recv(descriptor_, message.data(), message.size(), 0);
        return message.substr(0, std::size_t(std::max<ssize_t>(0, length)));
    }

private:
    int descriptor_;
};

void answer(int descriptor, const OnStart& on_start) {
    const Socket guard(descriptor);
    try {
        on_start(decode<StartRequest>(guard.receive()),
                 [&](const StartReply& reply) { guard.send(encode(reply)); });
    } catch (const std::exception& error) {
        log::warning("guard", error.what());
    }
}

}  // namespace

std::filesystem::path socket_beside(const std::filesystem::path& guard_file) {
    return guard_file.string() + ".socket";
}

std::optional<StartReply> ask_agent(const std::filesystem::path& socket,
                                    const StartRequest& request, Time deadline) {
    const Socket agent;
    for (; !agent.reach(socket, connect); real_clock().sleep(Millis(100))) {
        if (real_clock().now() >= deadline) return std::nullopt;
    }
    agent.send(encode(request));
    try {
        return decode<StartReply>(agent.receive());
    } catch (const Error&) {
        return std::nullopt;
    }
}

void serve_guard(const std::filesystem::path& socket, OnStart on_start) {
    auto listener = std::make_unique<Socket>();
    std::filesystem::remove(socket);
    if (!listener->reach(socket, bind) || listen(listener->get(), SOMAXCONN) != 0) {
        throw Error(code::file_error, fmt::format("cannot listen on {}: {}", socket.string(),
                                                  std::generic_category().message(errno)));
    }
    std::thread([listener = std::move(listener), on_start = std::move(on_start)] {
        for (;;) {
            const int guard = accept4(listener->get(), nullptr, nullptr, SOCK_CLOEXEC);
            if (guard >= 0) std::thread(answer, guard, on_start).detach();
            if (guard < 0) real_clock().sleep(Millis(100));
        }
    }).detach();
}

}  // namespace poolshift::agent
