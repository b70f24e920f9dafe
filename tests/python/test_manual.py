"""Every code block of the README and the manual that is not Rust. `tests/manual` runs those."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from support import RESNET, ROOT, InFolder, tenure

PAGES = sorted(
    page for folder in ("", "docs", "docs/internals") for page in (ROOT / folder).glob("*.md")
)
PLUGIN = ROOT / "std-shell/plugin/python"
SAMPLES = ROOT / "tests/samples"
# Where the files of a package's targets are, by the flag that names one.
FOLDERS = {"--test": "tests", "--example": "examples"}
# There may be no GPU, and the sample model has other names for its dimensions.
STAND_INS = {"cuda": "none", "batch_size=1": "batch=1", "sequence_length=128": "width=128"}
STAND_INS |= {"python": sys.executable}


def blocks(language: str) -> list[tuple[Path, str]]:
    fence = re.compile(r"^```([a-z]*)[^\n]*\n(.*?)^```$", re.MULTILINE | re.DOTALL)
    found = ((page, match) for page in PAGES for match in fence.finditer(page.read_text()))
    return [(page, match[2]) for page, match in found if re.fullmatch(language, match[1])]


def commands() -> Iterator[list[str]]:
    for _, block in blocks("sh"):
        for line in re.split(r"\n|&&", block.replace("\\\n", " ")):
            words = shlex.split(line, comments=True)
            while words and re.match(r"[A-Z_]+=", words[0]):
                words.pop(0)
            if words[:4] == ["cargo", "run", "--release", "--"]:
                words[:4] = ["tenure"]
            if words:
                yield words


def after(flag: str, words: list[str]) -> list[str]:
    return [value for word, value in pairwise(words) if word == flag]


class Manual(InFolder):
    def call(self, *command: object) -> subprocess.CompletedProcess[str]:
        library = Path(os.environ["TENURE"]).resolve().parent / "deps/libtenure_plugin.so"
        settings = {"PYTHONPATH": PLUGIN, "TENURE_LIBRARY": library, "TENURE_SIMULATED": "1GiB"}
        settings |= {"XDG_CACHE_HOME": self.folder / "cache"}
        environment = os.environ | {name: str(value) for name, value in settings.items()}
        words = list(map(str, command))
        return subprocess.run(
            words, cwd=self.folder, env=environment, capture_output=True, text=True, check=False
        )

    def passes(self, *command: object) -> None:
        result = self.call(*command)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_no_block_goes_unchecked(self) -> None:
        self.assertEqual(blocks(r"(?!(rust|sh|c|python|ld|text)$).*"), [])
        doctests = (ROOT / "tests/manual/src/lib.rs").read_text()
        for page, _ in blocks("rust"):
            self.assertRegex(doctests, rf"\b{page.stem}\b")

    def test_links_lead_somewhere(self) -> None:
        for page in [*PAGES, *ROOT.glob("docs/tutorials/*.md")]:
            for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
                with self.subTest(page=page.name, link=f"{path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                        slugs = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in titles]
                        self.assertIn(anchor, slugs)

    def test_the_commands_run(self) -> None:
        ignored = shutil.ignore_patterns("target")
        shutil.copytree(ROOT / "tests/firmware", self.folder / "tests/firmware", ignore=ignored)
        shutil.copy(SAMPLES / "control.tflite", self.folder / "model.tflite")
        shutil.copy(SAMPLES / "operators.onnx", self.folder / "model.onnx")
        shutil.copy(SAMPLES / "mlp-train.pt.trace.json.gz", self.folder / "profile.json.gz")
        self.saved("train.py", b"weights = bytearray(10**7)\n")
        np.savez(self.folder / "weights.npz", weights=np.eye(2))
        tenure("report", RESNET, "-o", self.folder / "snapshot.pickle")
        for program, *words in commands():
            if program == "tenure":
                with self.subTest(words=words):
                    fitted = [STAND_INS.get(word, word) for word in words]
                    self.passes(Path(os.environ["TENURE"]).resolve(), *fitted)

    def test_other_commands_name_what_exists(self) -> None:
        """They build, install or need a GPU, which is too much to do once more here."""
        manifests = [*ROOT.glob("*/Cargo.toml"), *ROOT.glob("*/*/Cargo.toml")]
        packages = {path.read_text().split('"')[1]: path for path in manifests}
        cases = (ROOT / "tests/bench/src/cases/mod.rs").read_text()
        for words in commands():
            with self.subTest(words=words):
                for path in re.findall(
                    r"(?<![\w/])(?:tests|cuda|\.ci|std-shell)/\S*", " ".join(words)
                ):
                    self.assertTrue((ROOT / path).exists(), path)
                for manifest in (packages[name] for name in after("-p", words)):
                    for feature in ",".join(after("--features", words)).split(","):
                        self.assertIn(f"\n{feature} = [" if feature else "", manifest.read_text())
                    for flag, folder in FOLDERS.items():
                        for name in after(flag, words):
                            self.assertTrue(list(manifest.parent.glob(f"{folder}/{name}*")), name)
                if "tenure-bench" in words and "--" in words:
                    for case in words[words.index("--") + 1 :]:
                        self.assertTrue(case[0] in "[-" or f'("{case}",' in cases, case)

    def test_the_c_compiles(self) -> None:
        self.saved("net.csv", b"id,lower,upper,size\nsamples,0,1,80\n")
        tenure("plan", self.folder / "net.csv", "-o", self.folder / "net.h")
        for page, block in blocks("c"):
            with self.subTest(page=page.name):
                includes = "".join(re.findall(r"#include.*\n", block))
                body = re.sub(r"#include.*\n", "", block)
                head = f'#include <stdio.h>\n#include "net.h"\n{includes}void *stream;\n'
                self.saved("block.c", f"{head}int main(void) {{\n{body}}}\n".encode())
                self.passes("cc", "-Werror", "-c", "block.c", "-I", PLUGIN / "tenure/include")

    def test_the_python_runs(self) -> None:
        shutil.copy(ROOT / "std-shell/plugin/tests/stand_in/cupy.py", self.folder)
        for page, block in blocks("python"):
            with self.subTest(page=page.name):
                self.passes(sys.executable, "-B", self.saved("block.py", block.encode()))

    def test_the_linker_script_is_the_one_that_the_firmware_runs_with(self) -> None:
        script = (ROOT / "tests/firmware/memory.x").read_text()
        lines = [line for _, block in blocks("ld") for line in block.splitlines()]
        self.assertTrue(lines)
        for line in lines:
            if "/*" not in line:
                self.assertIn("".join(line.split()), "".join(script.split()))
