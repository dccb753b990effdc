#include "poolshift/model/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "poolshift/model/text.hpp"

namespace poolshift::log {
namespace {

spdlog::logger& logger() {
    static spdlog::logger instance = [] {
        spdlog::logger made("poolshift", std::make_shared<spdlog::sinks::stderr_sink_mt>());
        made.set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
        return made;
    }();
    return instance;
}

void write(spdlog::level::level_enum level, std::string_view subject, std::string_view message) {
    if (!logger().should_log(level)) return;
    const std::string line = "[" + printable(subject) + "] " + printable(message);
    logger().log(level, spdlog::string_view_t(line));
}

}  // namespace

void set_level(Level level) {
    using namespace spdlog::level;
    logger().set_level(
        std::array{spdlog::level::debug, spdlog::level::info, warn, off}.at(std::size_t(level)));
}

void debug(std::string_view subject, std::string_view message) {
    write(spdlog::level::debug, subject, message);
}

void info(std::string_view subject, std::string_view message) {
    write(spdlog::level::info, subject, message);
}

void warning(std::string_view subject, std::string_view message) {
    write(spdlog::level::warn, subject, message);
}

}  // namespace poolshift::log
