#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace poolshift {

/// A program's command line, or one of its subcommands. It keeps CLI11, which is slow to compile,
/// in one source file. A name without dashes is an argument.
class Command {
public:
    /// It refuses a value by throwing.
    using Take = std::function<void(const std::string&)>;

    static Command program(const std::string& name, const std::string& description,
                           const std::string& footer = {});
    /// Without `chosen`, it is a group that needs a subcommand of its own.
    Command add(const std::string& name, const std::string& help,
                const std::function<void()>& chosen = {});

    Command& flag(const std::string& name, const std::string& help, bool& value);
    Command& text(const std::string& name, const std::string& kind, const std::string& help,
                  std::string& value);
    Command& one(const std::string& name, const std::string& kind, const std::string& help,
                 const Take& take);
    Command& many(const std::string& name, const std::string& kind, const std::string& help,
                  const Take& take);
    // These two are about what was added last.
    Command& required();
    Command& among(const std::vector<std::string>& choices);

    /// The exit status, if the program has nothing more to do.
    std::optional<int> parse(int argc, char** argv);

private:
    Command(std::shared_ptr<CLI::App> root, CLI::App* app);

    std::shared_ptr<CLI::App> root_;
    CLI::App* app_;
    CLI::Option* last_ = nullptr;
};

}  // namespace poolshift
