// Cuts the network between a daemon's test build and its peers: whatever it sends to one of the
// ports in the file $POOLSHIFT_FAILPOINTS/cut is lost. These two take the place of the C library's.

// ThreadSanitizer needs to see the real calls.
#ifndef __SANITIZE_THREAD__

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <span>
#include <string>

namespace {

bool is_cut(int socket) {
    static const char* const folder = secure_getenv("POOLSHIFT_FAILPOINTS");
    if (folder == nullptr) return false;
    const auto file = std::string(folder) + "/cut";
    if (access(file.c_str(), F_OK) != 0) return false;
    sockaddr_in peer{};
    socklen_t size = sizeof peer;
    if (getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size) != 0) return false;
    std::ifstream ports(file);
    for (int port = 0; ports >> port;) {
        if (peer.sin_family == AF_INET && port == ntohs(peer.sin_port)) return true;
    }
    return false;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t send(int socket, const void* data, std::size_t size, int flags) {
    return is_cut(socket) ? ssize_t(size)
                          : syscall(SYS_sendto, socket, data, size, flags, nullptr, 0);
}

extern "C" ssize_t sendmsg(int socket, const msghdr* message, int flags) {
    if (!is_cut(socket)) return syscall(SYS_sendmsg, socket, message, flags);
    std::size_t size = 0;
    for (const auto& part : std::span(message->msg_iov, message->msg_iovlen)) size += part.iov_len;
    return ssize_t(size);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#endif
