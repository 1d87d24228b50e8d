import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "e2e"))
# uv installs no bytecode, and compiling PyTorch anew for each test would take most of the time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
