#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace trun {

using Arguments = std::span<const std::string>;

/// One command's options. It keeps CLI11, which is slow to compile, in one file. Besides --help,
/// every command takes --describe, from which the man page and the completions are made.
class Flags {
 public:
  /// A UsageError that it throws is reported with the option's name.
  using Setter = std::function<void(const std::string& value)>;

  /// Thrown by parse() once it has printed the help.
  struct HelpShown {};

  Flags(const std::string& usage, const std::string& description, const std::string& footer = "");
  Flags(const Flags&) = delete;
  Flags& operator=(const Flags&) = delete;
  ~Flags();

  /// The heading of the options that follow. With an empty one, the help leaves them out.
  void section(std::string title);
  /// `names` is like "-H,--hosts".
  void option(const std::string& names, const std::string& value_name, const std::string& help,
              Setter set);
  void repeatable(const std::string& names, const std::string& value_name, const std::string& help,
                  Setter add);
  /// `set` gets the value's place among `choices`.
  void choice(const std::string& names, const std::string& value_name, const std::string& help,
              const std::vector<std::string>& choices, std::function<void(std::size_t)> set);
  void flag(const std::string& names, const std::string& help, bool& target);
  /// What a shell may offer as the first word that is no option.
  void suggest(std::vector<std::string> words);

  /// The options that were given, each as its long name, or else its short one, and its value.
  [[nodiscard]] const std::vector<std::vector<std::string>>& given() const;

  /// Takes options up to `--` or the first other word, and returns all that follows untouched.
  [[nodiscard]] std::vector<std::string> parse_before_program(Arguments arguments);
  /// Takes options wherever they stand, and returns the other words, at most `words_max` of them.
  [[nodiscard]] std::vector<std::string> parse(Arguments arguments, std::size_t words_max);

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace trun
