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
    /// Receives a value, and refuses it by throwing.
    using Take = std::function<void(const std::string&)>;

    static Command program(const std::string& name, const std::string& description,
                           const std::string& footer = {});
    /// Adds a subcommand. Without `chosen`, that is a group which needs a subcommand of its own.
    Command add(const std::string& name, const std::string& help,
                const std::function<void()>& chosen = {});

    Command& flag(const std::string& name, const std::string& help, bool& value);
    Command& text(const std::string& name, const std::string& kind, const std::string& help,
                  std::string& value);
    Command& one(const std::string& name, const std::string& kind, const std::string& help,
                 const Take& take);
    Command& many(const std::string& name, const std::string& kind, const std::string& help,
                  const Take& take);
    // These two apply to the option or argument that was added last.
    Command& required();
    Command& among(const std::vector<std::string>& choices);

    /// Returns the exit status if the program has nothing more to do. It prints a usage error, and
    /// also gives it to `misused`. `help WORD...` stands for `WORD... --help`.
    std::optional<int> parse(int argc, char** argv, const Take& misused = {});

private:
    Command(std::shared_ptr<CLI::App> root, CLI::App* app);

    std::shared_ptr<CLI::App> root_;
    CLI::App* app_;
    CLI::Option* last_ = nullptr;
};

}  // namespace poolshift
