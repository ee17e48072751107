"""The disk cache of compiled code, on a small package that has a copy of the decorators."""

import ast
import os
import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import resolve_name
from pathlib import Path

import pytest

from kbfeedback.utilities import jit
from tests.conftest import REPOSITORY_ROOT

SOURCES = {
    "__init__.py": "",
    "constants.py": "FACTOR = 2\n",
    "unrelated.py": "",
    "helpers.py": """
from sample.constants import FACTOR
from sample.jit import jit_kernel

@jit_kernel
def scale(value):
    return FACTOR * value
""",
    "kernels.py": """
from sample import (
    helpers,
    jit,
)

@jit.jit_kernel
def compute(value):
    return helpers.scale(value) + 1
""",
    "__main__.py": """
import logging, pickle, numba
logging.basicConfig(level=logging.INFO)
host_settings = numba.config.CACHE_DIR, numba.config.CACHE_LOCATOR_CLASSES
from sample.kernels import compute
print(compute(10), compute(0.5))
assert pickle.loads(pickle.dumps(compute)) is compute
assert host_settings == (numba.config.CACHE_DIR, numba.config.CACHE_LOCATOR_CLASSES)
""",
}


@pytest.fixture
def package(tmp_path):
    """Write the package `sample`, and return its directory."""
    directory = tmp_path / "sample"
    directory.mkdir()
    shutil.copy(jit.__file__, directory / "jit.py")
    for name, source in SOURCES.items():
        (directory / name).write_text(source)
    return directory


def run_package(package, expected="21 2.0", preexec_fn=None, **environment):
    """Run `package`, assert that it prints `expected`, and return its stderr.

    The cache is in the directory `cache` beside `package`.
    """
    defaults = {"NUMBA_CACHE_DIR": str(package.parent / "cache"), "NUMBA_DISABLE_JIT": "0"}
    result = subprocess.run(
        [sys.executable, "-B", "-m", "sample"],
        cwd=package.parent,
        env=os.environ | defaults | environment,
        preexec_fn=preexec_fn,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout.strip()) == (0, expected), result.stderr
    return result.stderr


def test_cache_key_covers_only_imported_modules(package):
    assert run_package(package).count("Compiling") == 1
    (package / "unrelated.py").write_text("FACTOR = 3\n")
    assert "Compiling" not in run_package(package)
    (package / "constants.py").write_text("FACTOR = 3\n")
    assert "Compiling" in run_package(package, expected="31 2.5")


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc", "checksum"])
def test_corrupt_cache_is_recompiled(package, pattern):
    run_package(package)
    path = min(package.parent.glob(f"cache/**/{pattern}"))
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)
    assert "Compiling" in run_package(package)
    assert "Compiling" not in run_package(package)


def test_unwritable_cache_directory_disables_caching(package):
    environment = {"NUMBA_CACHE_DIR": "/dev/null/cache", "XDG_CACHE_HOME": str(package.parent)}
    assert "every time until NUMBA_CACHE_DIR" in run_package(package, **environment)
    assert not list(package.parent.rglob("*.nb[ic]"))


@pytest.mark.parametrize("max_file_size", [0, 4000], ids=["index", "data"])
def test_failed_cache_write_does_not_fail_the_call(package, max_file_size):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))

    run_package(package, preexec_fn=limit_file_size)
    assert "Compiling" in run_package(package)
    assert "Compiling" not in run_package(package)


def test_host_locator_setting_is_ignored_and_preserved(package):
    run_package(package, NUMBA_CACHE_LOCATOR_CLASSES="InTreeCacheLocator")
    assert not list(package.rglob("*.nb[ic]"))


def test_concurrent_first_runs_leave_a_usable_cache(package):
    with ThreadPoolExecutor(3) as executor:
        list(executor.map(run_package, [package] * 3))
    run_package(package)
    assert "Compiling" not in run_package(package)


def test_only_unused_cache_directories_are_pruned(package):
    root = package.parent / "cache" / "sample"
    unused = root / ("0" * 16)
    recent = root / ("1" * 16)
    foreign = root / "notes"
    for directory in (unused, recent, foreign):
        directory.mkdir(parents=True)
    for directory in (unused, foreign):
        os.utime(directory, (0, time.time() - jit.MAX_UNUSED_SECONDS - 60))
    run_package(package)
    assert (unused.exists(), recent.exists(), foreign.exists()) == (False, True, True)


def test_disabled_jit_compiles_nothing(package):
    assert "Compiling" not in run_package(package, NUMBA_DISABLE_JIT="1")
    assert not (package.parent / "cache").exists()


def get_module_name(path):
    parts = path.relative_to(REPOSITORY_ROOT).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def test_import_scan_finds_every_import_in_the_syntax_tree():
    paths = {
        get_module_name(path): path for path in Path(REPOSITORY_ROOT, "kbfeedback").rglob("*.py")
    }
    for module, path in paths.items():
        package = ".".join(path.relative_to(REPOSITORY_ROOT).parent.parts)
        expected = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                expected |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                parent = resolve_name("." * node.level + (node.module or ""), package)
                names = (f"{parent}.{alias.name}" for alias in node.names)
                expected |= {name if name in paths else parent for name in names}
        assert expected & paths.keys() <= jit.find_dependencies(module), module


EXAMPLE_COMMANDS = [
    ["resolve", REPOSITORY_ROOT / "examples" / "das.csv"],
    ["resolve", REPOSITORY_ROOT / "examples" / "library.ris", "--table", "people"],
    ["kb", "add", "a.kb", REPOSITORY_ROOT / "examples" / "das.csv"],
    ["kb", "feedback", "a.kb", "--about", "E1", "--disown", "p4"],
    ["kb", "review", "a.kb"],
    ["kb", "export", "a.kb"],
    ["link", "--example"],
    ["link", "--example", "--method", "streaming"],
    ["link", "--example", "--method", "dirichlet"],
]


def test_disabled_jit_gives_the_same_output_on_the_examples(run_cli, tmp_path):
    (tmp_path / "interpreted").mkdir()
    for arguments in EXAMPLE_COMMANDS:
        result = subprocess.run(
            [sys.executable, "-m", "kbfeedback", *arguments],
            cwd=tmp_path / "interpreted",
            env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        assert result.stdout == run_cli(*arguments).stdout, arguments
