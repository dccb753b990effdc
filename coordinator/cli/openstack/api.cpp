#include "coordinator/cli/openstack/api.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "poolshift/support/error.hpp"

namespace poolshift::cli::openstack {
namespace {

using nlohmann::json;

Error unasked(std::string_view why) {
    return {code::openstack, fmt::format("OpenStack cannot be asked: {:.500}", why),
            "`openstack volume list` must work in this shell, as an admin.", Outcome::unknown};
}

}  // namespace

Api::Api() {
    std::string program =
        std::filesystem::read_symlink("/proc/self/exe").replace_filename("poolshift-openstack-api");
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
        throw unasked(std::system_category().message(errno));
    socket_.reset(fdopen(ends[0], "r"));
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
    const std::array<char*, 2> arguments{program.data(), nullptr};
    const int status =
        posix_spawn(&process_, program.c_str(), &files, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    if (status != 0) throw unasked(program + ": " + std::system_category().message(status));
}

Api::~Api() {
    socket_.reset();
    waitpid(process_, nullptr, 0);
}

std::vector<ApiAnswer> Api::ask(const std::vector<ApiRequest>& requests) {
    auto list = json::array();
    for (const auto& [service, route, body] : requests)
        list.push_back({{"service", service}, {"route", route}, {"body", body}});
    const auto line = list.dump() + "\n";
    if (send(fileno(socket_.get()), line.data(), line.size(), MSG_NOSIGNAL) != ssize_t(line.size()))
        throw unasked("poolshift-openstack-api has ended");
    std::string reply;
    for (int next = 0; (next = std::fgetc(socket_.get())) != EOF && next != '\n';)
        reply += char(next);
    const auto document = json::parse(reply, nullptr, false);
    if (!document.is_array())
        throw unasked(document.is_string() ? document.get<std::string>()
                                           : "poolshift-openstack-api has ended");
    std::vector<ApiAnswer> answers;
    for (const auto& one : document) answers.push_back({one.at("status"), one.at("body")});
    return answers;
}

}  // namespace poolshift::cli::openstack
