"""The part of pytest's stand-in that Python reads, as in `python3 $(which pytest)`."""

import os
import runpy
import shutil
import sys

folders = [folder for folder in os.get_exec_path() if "/gpushard-stand-ins/" not in folder]
sys.argv[0] = shutil.which("pytest", path=os.pathsep.join(folders)) or "pytest"
runpy.run_path(sys.argv[0], run_name="__main__")
