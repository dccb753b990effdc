#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

namespace poolshift::agent {

/// Holds the agent's own files. A write is whole and durable when it returns.
class StateFolder {
public:
    virtual ~StateFolder() = default;

    /// Returns the content of each file whose name begins with `prefix`.
    virtual std::map<std::string, std::string> read(const std::string& prefix) = 0;
    virtual void write(const std::string& name, const std::string& content) = 0;
    virtual void remove(const std::string& name) = 0;
};

/// Creates the folder, and keeps any other agent out of it.
std::unique_ptr<StateFolder> open_state_folder(const std::filesystem::path& path);

/// Throws unless the id is hexadecimal, since it becomes part of file and image names.
void check_move_id(const std::string& move);

}  // namespace poolshift::agent
