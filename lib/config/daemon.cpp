#include "poolshift/config/daemon.hpp"

#include <fmt/core.h>
#include <sysexits.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "poolshift/model/codec.hpp"
#include "poolshift/model/log.hpp"

namespace poolshift {
namespace {

sigset_t stop_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signals;
}

}  // namespace

void wait_for_stop_signal() {
    const auto signals = stop_signals();
    int received = 0;
    sigwait(&signals, &received);
}

void exit_now() { std::_Exit(EXIT_SUCCESS); }

int run_daemon(int argc, char** argv, const std::string& program, const std::string& description,
               const std::function<void(const Config&)>& serve) {
    CLI::App app(description, program);
    std::string config;
    bool verbose = false;
    app.set_version_flag("--version", fmt::format("{} {}", program, version()));
    app.add_option("--config", config,
                   "Configuration file; else POOLSHIFT_CONF, else /etc/poolshift/poolshift.toml");
    app.add_flag("--verbose", verbose, "Log each effect");
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : 2;
    }
    log::set_level(verbose ? log::Level::debug : log::Level::info);
    // Blocked before any thread starts, so that only wait_for_stop_signal sees them.
    auto signals = stop_signals();
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    try {
        serve(load_config(config));
        return EXIT_SUCCESS;
    } catch (const Error& error) {
        fmt::print(stderr, "{}: {}\n{}\n", program, error.what(), error.problem().remedy);
        return error.code() == code::bad_config || error.code() == code::unsupported_level
                   ? EX_CONFIG
                   : EXIT_FAILURE;
    } catch (const std::exception& error) {
        fmt::print(stderr, "{}: {}\n", program, error.what());
        return EXIT_FAILURE;
    }
}

}  // namespace poolshift
