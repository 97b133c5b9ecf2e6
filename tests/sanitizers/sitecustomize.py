"""A sanitizer's runtime must be loaded before all else, so `import trun` starts Python anew."""

import os
import sys

REPORTS = "log_path=/var/tmp/trun-sanitizer"


class StartAnew:
    @staticmethod
    def find_spec(name, *_):
        if name != "trun":
            return None
        paths = (f"{folder}/libtrun.so.1" for folder in os.environ["LD_LIBRARY_PATH"].split(":"))
        with open(next(filter(os.path.exists, paths)), "rb") as library:
            runtime = "libtsan.so.2" if b"libtsan.so.2" in library.read() else "libasan.so.8"
        options = {
            "LD_PRELOAD": f"{runtime} libstdc++.so.6",
            "ASAN_OPTIONS": f"{REPORTS}:detect_leaks=0:allocator_may_return_null=1:handle_segv=0",
            "UBSAN_OPTIONS": f"{REPORTS}:print_stacktrace=1",
            "TSAN_OPTIONS": f"{REPORTS}:ignore_noninstrumented_modules=1:handle_segv=0"
            ":atexit_sleep_ms=0",
        }
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **options})


if "san.so" in os.environ.get("LD_PRELOAD", ""):
    del os.environ["LD_PRELOAD"]  # Children decide for themselves.
else:
    sys.meta_path.insert(0, StartAnew)
