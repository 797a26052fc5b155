import subprocess
import sys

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
