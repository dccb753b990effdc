#include "poolshift/support/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <atomic>
#include <iomanip>
#include <sstream>

#include "poolshift/support/text.hpp"

namespace poolshift::log {
namespace {

void to_standard_error(Level level, const Entry& entry) {
    static spdlog::logger logger = [] {
        spdlog::logger made("poolshift", std::make_shared<spdlog::sinks::stderr_sink_mt>());
        made.set_pattern("time=%Y-%m-%dT%H:%M:%S.%eZ level=%l %v", spdlog::pattern_time_type::utc);
        made.set_level(spdlog::level::debug);
        return made;
    }();
    std::ostringstream line;
    line << (entry.about_job ? "job=" : "part=") << entry.subject
         << " message=" << std::quoted(entry.message);
    logger.log(std::array{spdlog::level::debug, spdlog::level::info, spdlog::level::warn}.at(
                   std::size_t(level)),
               spdlog::string_view_t(line.str()));
}

std::atomic<Level> threshold = Level::info;
std::atomic<Sink> sink = to_standard_error;

void write(Level level, Subject subject, std::string_view message) {
    if (level < threshold) return;
    sink.load()(level, {subject.is_job, printable(subject.name), printable(message)});
}

}  // namespace

void set_level(Level level) { threshold = level; }

Sink set_sink(Sink chosen) { return sink.exchange(chosen); }

void debug(Subject subject, std::string_view message) { write(Level::debug, subject, message); }

void info(Subject subject, std::string_view message) { write(Level::info, subject, message); }

void warning(Subject subject, std::string_view message) { write(Level::warning, subject, message); }

}  // namespace poolshift::log
