#pragma once

#include <string_view>

/// One line on standard error for each call. `subject` is a move's id or a part's name.
namespace poolshift::log {

enum class Level { debug, info, warning, off };

void set_level(Level level);
void debug(std::string_view subject, std::string_view message);
void info(std::string_view subject, std::string_view message);
void warning(std::string_view subject, std::string_view message);

}  // namespace poolshift::log
