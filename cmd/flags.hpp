// Declares a command's options, and parses its command line.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace trun {

using Arguments = std::span<const std::string>;

/// An option as it appeared on the command line.
struct GivenOption {
  std::string name;                    ///< This is the last of the option's names.
  std::optional<std::string> value{};  ///< A switch has no value.
};

/// An option that the help lists.
struct ListedOption {
  std::string name;
  std::string value_name;  ///< This is empty for a switch.
  bool may_repeat = false;
};

/// A value for an option, from elsewhere than the command line.
struct DefaultOption {
  std::string name;
  std::vector<std::string> values;  ///< A switch has "true" or "false".
  std::string origin;               ///< An error about it begins with this.
};

/// One command's options. It keeps CLI11, which is slow to compile, in one file. Besides --help,
/// every command takes --describe, from which the man page and the completions are made.
class Flags {
 public:
  /// If a setter throws UsageError, the option's name is put before the message.
  using Setter = std::function<void(const std::string& value)>;

  /// Parsing throws this once it has printed the help.
  struct HelpShown {};

  Flags(const std::string& usage, const std::string& description, const std::string& example);
  Flags(const Flags&) = delete;
  Flags& operator=(const Flags&) = delete;
  ~Flags();

  /// Sets the heading of the options that follow. If it is empty, the help leaves them out.
  void section(const std::string& title);
  /// Adds an option that takes a value, and may be given once. `names` is like "-H,--hosts".
  void option(const std::string& names, const std::string& value_name, const std::string& help,
              Setter set);
  void repeatable(const std::string& names, const std::string& value_name, const std::string& help,
                  Setter add);
  /// `set` gets the value's index in `choices`.
  void choice(const std::string& names, const std::string& value_name, const std::string& help,
              const std::vector<std::string>& choices, std::function<void(std::size_t)> set);
  void flag(const std::string& names, const std::string& help, bool& target);
  /// Sets the words that a shell may offer for the first argument that is not an option.
  void suggest(std::vector<std::string> words);

  /// `read` runs once `given` can be called. The command line wins over what it returns, but lists
  /// merge. Every switch then has a `--no-` form.
  void take_defaults_from(std::function<std::vector<DefaultOption>()> read);
  [[nodiscard]] std::vector<ListedOption> listed() const;

  /// Takes options up to `--` or the first other word, and returns all that follows untouched.
  [[nodiscard]] std::vector<std::string> parse_before_program(Arguments arguments);
  /// Takes options wherever they stand, and returns the other words, at most `words_max` of them.
  [[nodiscard]] std::vector<std::string> parse(Arguments arguments, std::size_t words_max);

  /// Returns the options that were parsed, in the order of the command line.
  [[nodiscard]] std::vector<GivenOption> given() const;

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace trun
