import os
import subprocess
import sys

import pytest

KERNEL = "from bgs.numerics.jit import kernel\n{}\n@kernel\ndef value():\n    return {}\n"


def test_a_cached_kernel_follows_changes_two_files_away(tmp_path):
    def value_and_hits(**files):
        for name, source in files.items():
            (tmp_path / f"{name}.py").write_text(source)
        program = "from outer import value; print(value(), len(value.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).strip()

    chain = {
        "outer": KERNEL.format("import middle", "middle.value() + 100"),
        "middle": KERNEL.format("from inner import value as inner\nfrom plain import TENS", "inner() + TENS"),
        "inner": KERNEL.format("", "1"),
        "plain": "TENS = 10",
    }
    assert value_and_hits(**chain) == "111 0"
    assert value_and_hits() == "111 1"
    assert value_and_hits(inner=KERNEL.format("", "1 + 1")) == "112 0"
    assert value_and_hits(plain="TENS = 2 * 10") == "122 0"


@pytest.fixture
def package(tmp_path):
    """Runs a kernel in a new process, and gives its count of cache hits."""
    (tmp_path / "one.py").write_text(KERNEL.format("", "7"))

    def hits(**environment):
        program = "from one import value; assert value() == 7; print(len(value.stats.cache_hits))"
        environment = (
            os.environ | {"XDG_CACHE_HOME": str(tmp_path / "home"), "NUMBA_CACHE_DIR": ""} | environment
        )
        return int(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment))

    return hits


def test_a_damaged_cache_file_is_replaced(tmp_path, package):
    package()
    [file] = tmp_path.rglob("*.kernel")
    whole = file.read_bytes()
    for damaged in (b"", whole[:900] + bytes(100) + whole[1000:]):
        file.write_bytes(damaged)
        assert package() == 0
    assert package() == 1


def test_kernels_run_wherever_they_cannot_be_kept(tmp_path, package):
    (tmp_path / "__pycache__").touch()  # unlike permissions, this stops root too
    assert package(XDG_CACHE_HOME=str(tmp_path / "__pycache__")) == 0
    assert [package(), package()] == [0, 1]
    assert len(list((tmp_path / "home").rglob("*.kernel"))) == 1


def test_each_cpu_has_its_own_file_and_old_files_go(tmp_path, package):
    assert [package(), package(NUMBA_CPU_NAME="generic"), package()] == [0, 0, 1]
    assert len(list(tmp_path.rglob("*.kernel"))) == 2
    (tmp_path / "__pycache__/one.value_1a2b-3.py311.nbi").touch()
    (tmp_path / "__pycache__/renamed.cpython-311.1a.2b.kernel").touch()
    (tmp_path / "one.py").write_text(KERNEL.format("", "3 + 4"))
    assert package() == 0
    assert [file.suffix for file in tmp_path.glob("__pycache__/*") if file.suffix != ".pyc"] == [".kernel"]


def test_only_the_first_run_says_that_it_compiles_and_loads_the_compiler(tmp_path):
    (tmp_path / "two.py").write_text(
        KERNEL.format("import numpy as np\n@kernel\ndef other():\n    return 0", "np.zeros(other() + 2)")
    )
    program = """
import sys
from two import value
from bgs.numerics import jit, numba_internals

print(numba_internals.is_cached(value))
with jit.on_first_compilation(lambda: print("compiling")):
    print(value().sum(), "numba.np.arraymath" in sys.modules)
"""
    said = [subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) for _ in "12"]
    assert [text.split() for text in said] == [
        ["False", "compiling", "0.0", "True"],
        ["True", "0.0", "False"],
    ]
