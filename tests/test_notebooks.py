import os
import shutil
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"

pytestmark = pytest.mark.parametrize("name", [file.stem for file in sorted(NOTEBOOKS.glob("*.ipynb"))])


def read(name):
    return nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)


def code(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_it_is_stored_without_outputs(name):
    notebook = read(name)
    nbformat.validate(notebook)
    assert not any(cell.outputs or cell.execution_count for cell in code(notebook))


def test_it_runs_and_draws(name, tmp_path):
    folder = shutil.copytree(NOTEBOOKS, tmp_path / "notebooks", ignore=shutil.ignore_patterns("*.zarr"))
    notebook = read(name)
    kernel = AsyncKernelManager(ip="127.0.0.1")
    kernel.kernel_spec_manager.kernel_dirs = []  # this interpreter, whichever kernels the user has installed
    environment = os.environ | {"IPYTHONDIR": str(tmp_path / "ipython"), "TMPDIR": str(tmp_path)}
    environment.pop("MPLBACKEND", None)
    NotebookClient(notebook, km=kernel, timeout=600).execute(cwd=folder, env=environment, cleanup_kc=True)
    assert any("image/png" in output.get("data", {}) for cell in code(notebook) for output in cell.outputs)
