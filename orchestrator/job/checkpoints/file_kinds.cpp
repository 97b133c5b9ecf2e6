#include "orchestrator/job/checkpoints/file_kinds.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trun {
namespace {

using Words = std::initializer_list<std::string_view>;

bool ends_with_any(std::string_view text, Words ends) {
  return std::ranges::any_of(ends, [&](std::string_view end) { return text.ends_with(end); });
}

bool contains_any(std::string_view text, Words parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

}  // namespace

std::string_view last_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view folder_part(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

bool is_named_like_log(std::string_view path) {
  const std::string name = lowercase(last_name(path));
  return contains(name, "tfevents") || name.ends_with(".log") ||
         contains_any(formatted("/{}", path), {"/wandb/", "/mlruns/"}) ||
         (is_named_like_text(path) &&
          contains_any(name, {"log", "metric", "history", "progress", "loss"}));
}

bool is_named_like_text(std::string_view path) {
  return last_name(path) == "log" ||
         ends_with_any(path, {".txt", ".csv", ".tsv", ".jsonl", ".out", ".err"});
}

bool is_named_like_draft(std::string_view path) {
  return contains_any(formatted("/{}/", path),
                      {".tmp", "_tmp", "/tmp", ".temp/", ".part/", ".partial/", ".new/"});
}

bool is_named_like_note(std::string_view path) {
  return ends_with_any(path, {"hparams.yaml", "config.yaml", ".md", ".py"});
}

bool is_named_like_shard(std::string_view path) {
  return contains_any(lowercase(path), {"rank", "shard", "part", "-of-"});
}

std::string without_digits(std::string_view text) {
  std::string rest(text);
  std::erase_if(rest, [](char letter) { return letter >= '0' && letter <= '9'; });
  return rest;
}

}  // namespace trun
