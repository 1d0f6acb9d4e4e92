import subprocess
import sys
from pathlib import Path

import pytest

from tests.assets.service import matched_partitions, recon_up

CHECKOUT = Path(__file__).parents[1]


@pytest.mark.install
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_demo_and_the_ui_work_outside_the_checkout(tmp_path, way):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    source = f"git+{CHECKOUT.as_uri()}"
    if way == "wheel":
        run("uv", "build", "--out-dir", "dist", CHECKOUT)
        [source] = (tmp_path / "dist").glob("*.whl")
    run("uv", "venv", "--python", sys.executable, "venv")
    run("uv", "pip", "install", "--compile-bytecode", "--python", "venv", source)
    recon = tmp_path / "venv/bin/recon"

    assert "duplicate_payment" in run(recon, "demo")
    with recon_up([recon], tmp_path / "recon-demo") as ask:
        assert matched_partitions(ask) == 25
