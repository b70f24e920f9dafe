"""Each test is a program of its own, because an allocator cannot be taken out again."""

import os
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
PRELUDE = """
import os, sys, unittest, warnings
import tenure
MIB = 1 << 20
raises = unittest.TestCase().assertRaisesRegex
"""


class ProgramTest(unittest.TestCase):
    flags: tuple[str, ...] = ()

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.environment = os.environ | {"TENURE_SIMULATED": "1GiB"}

    def python(self, *arguments, status=0):
        run = subprocess.run(
            [sys.executable, "-B", *self.flags, *arguments],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=500,
            check=False,
        )
        self.assertEqual(run.returncode, status, run.stdout + run.stderr)
        self.assertNotIn("Exception ignored", run.stderr)
        return run

    def write(self, name, *parts):
        (self.folder / name).write_text(PRELUDE + "".join(map(textwrap.dedent, parts)))
        return name

    def program(self, *parts):
        return self.python(self.write("program.py", *parts))
