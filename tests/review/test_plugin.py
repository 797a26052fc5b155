"""The example in docs/plugins.md, as it stands there."""

import json
import re
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import bgs
from tests.archives import masks, write_sequence
from tests.scenes import f_measure, moving_square

PAGE = Path(__file__).parents[2] / "docs" / "plugins.md"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """What `pip install .` would leave."""
    files = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE.read_text(), re.DOTALL))
    project = tomllib.loads(files["pyproject.toml"])["project"]
    record = tmp_path / "site" / "creeping_median-1.0.dist-info"
    record.mkdir(parents=True)
    (record.parent / "creeping_median.py").write_text(files["creeping_median.py"])
    (record / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    (record / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n{name} = {target}\n"
            for group, entries in project["entry-points"].items()
            for name, target in entries.items()
        )
    )
    monkeypatch.syspath_prepend(record.parent)
    yield
    sys.modules.pop("creeping_median", None)


def test_the_example_is_listed_and_runs(installed, cli, tmp_path):
    listed = {row["name"]: row for row in json.loads(cli("methods", "--format", "json")[1])}
    assert listed["creeping-median"]["family"] == "plug-in"
    assert "levels of difference" in cli("methods", "creeping-median")[1]

    frames, labels = moving_square()
    direct = bgs.subtract(frames, method="creeping-median", threshold=30, save="score,background")
    assert f_measure(direct.mask, labels) > 0.95
    assert direct.background.shape == frames.shape

    source, out = write_sequence(tmp_path / "square", frames), tmp_path / "out"
    options = ["--method", "creeping-median", "--set", "threshold=30", "--tile-rows", 16, "--save", "score"]
    assert cli("run", source, out, *options)[0] == 0
    assert np.array_equal(masks(out), direct.mask)


@pytest.mark.parametrize("foreground", ["255 * (scores > self.threshold)", "np.full(scores.shape, 255)"])
def test_masks_with_other_values_are_refused(foreground, installed, client, cli, tmp_path):
    module = tmp_path / "site" / "creeping_median.py"
    module.write_text(module.read_text().replace("(scores > self.threshold)", f"({foreground})"))
    frames, labels = moving_square()
    source = write_sequence(tmp_path / "square", frames, labels)
    message = "CreepingMedian gave a mask with the value 255"

    with pytest.raises(bgs.BgsError, match=message):
        bgs.subtract(frames, method="creeping-median")
    for verb, option in (("run", "--method"), ("compare", "--methods")):
        cluster = "--scheduler", client.scheduler.address
        status, _, said = cli(verb, source, tmp_path / verb, option, "creeping-median", *cluster)
        assert status == 1 and message in said and "Traceback" not in said
    assert not bgs.open(tmp_path / "run").event_rows()
