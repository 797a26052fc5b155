import subprocess
import sys

KERNEL = "from bgs.numerics.jit import kernel\n{}\n@kernel\ndef value():\n    return {}\n"


def test_a_cached_kernel_follows_a_change_two_files_away(tmp_path):
    (tmp_path / "outer.py").write_text(KERNEL.format("import middle", "middle.value() + 100"))
    (tmp_path / "middle.py").write_text(KERNEL.format("from inner import value as inner", "inner() + 10"))
    printed = []
    for value in ("1", "1", "1 + 1"):
        (tmp_path / "inner.py").write_text(KERNEL.format("", value))
        program = "from outer import value; print(value(), len(value.stats.cache_hits))"
        printed.append(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True))
    assert printed == ["111 0\n", "111 1\n", "112 0\n"]
