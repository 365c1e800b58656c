import subprocess
import sys

from tests.support.paths import ROOT


def test_types_survive_the_decorators():
    command = ["mypy", "--cache-dir", ".mypy_cache/typing_api", "tests/sdk/typing_api.py"]
    checked = subprocess.run([sys.executable, "-m", *command], cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
