"""TFLite Micro runs the models that Tenure writes: with the same bits, in the arena that it names."""

import io
import json
import os
import random
import subprocess
import tempfile
import unittest
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from tflite_graphs import SAMPLE, Graph, make, new_model, sample, saved, scattered
from tflite_interpreter import parsed, run
from tflite_networks import Network, keywords, network, others

CASES = int(os.environ.get("PROPTEST_CASES", "30"))
REFERENCE = ("--kernels", "reference")


def embed(model: bytes, *options: str, target: str = "host") -> tuple[bytes, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.tflite")
        path.write_bytes(model)
        command: list[str | Path] = [os.environ["TENURE"], "--json", "plan", path, "-o", path]
        result = subprocess.run(
            [*command, "--target", target, *options], capture_output=True, text=True, check=False
        )
        if result.returncode:
            raise ValueError(result.stderr)
        return path.read_bytes(), json.loads(result.stdout)


def with_plan(model: Any, *offsets: int) -> bytes:
    words = np.array([1, 0, len(offsets), *offsets], "<i4")
    model.metadata = [make("Metadata", name="OfflineMemoryAllocation", buffer=len(model.buffers))]
    model.buffers.append(make("Buffer", data=words.view("u1")))
    return saved(model)


def plan_of(model: Any) -> list[int]:
    (entry,) = (entry for entry in model.metadata if entry.name == b"OfflineMemoryAllocation")
    return [int(word) for word in model.buffers[entry.buffer].data.view("<i4")[3:]]


def improvable() -> tuple[Graph, int]:
    """Layers that the interpreter places in 7 KiB, where 6 KiB are enough."""
    graph = Graph(new_model())
    layer = graph.input("input", 1, 768)
    for width in (512, 512, 1024, 4):
        layer = graph.dense("", layer, width)
    return graph, layer


class Checked(unittest.TestCase):
    def check(self, model: bytes, *options: str) -> Any:
        """Planning does no harm, and the arena is enough and close to the least. Returns the report."""
        planned, report = embed(model, *options)
        before, after = run(model), run(planned, report["arena_bytes"])
        assert before and after, f"{bool(before)=}, {bool(after)=}"
        self.assertEqual((after[0], report["cannot_run"]), (before[0], None))
        self.assertEqual(
            after[1], report["arena_parts"]["tensors"] + report["arena_parts"]["scratch"]
        )
        self.assertEqual(sum(report["arena_parts"].values()), report["arena_bytes"])
        self.assertIsNone(run(planned, int((report["arena_bytes"] - 256) / 1.03) // 16 * 16))
        if report["embedded"]:
            self.assertLessEqual(after[1], before[1] - ("cmsis-nn" not in options))
        else:
            self.assertEqual(planned, model)
            self.assertTrue(report["reason"])
        return report


class Embedding(Checked):
    def test_branches_and_loops(self) -> None:
        self.assertEqual(sample(), SAMPLE.read_bytes())
        for options in [(), REFERENCE]:
            self.assertTrue(self.check(sample(), *options)["embedded"])

    def test_random_layers_kept_apart(self) -> None:
        for has_scratch in (False, True):
            models = [scattered(random.Random(seed), has_scratch) for seed in range(CASES)]
            self.assertEqual({self.check(model)["embedded"] for model in models}, {False, True})

    def test_random_networks_that_overlap(self) -> None:
        embedded = 0
        for seed in range(4 * CASES):
            with self.subTest(seed=seed):
                options = ("--kernels", "cmsis-nn") if seed % 4 == 3 else REFERENCE
                embedded += self.check(network(seed), *options)["embedded"]
        self.assertGreater(embedded, 2 * CASES)

    def test_a_distance_that_is_too_short_changes_the_outputs(self) -> None:
        tried = 0
        for seed in range(60):
            net = Network(seed, "float32")
            layer = net.convolution if seed % 2 else net.depthwise
            layer(net.start(1 + seed % 3, 9, 8, 8))
            planned = parsed(embed(saved(net.model), *REFERENCE)[0])
            node, options = net.table.operators[0], net.table.operators[0].builtinOptions
            # With dilation or groups, a distance may be longer than it has to be.
            is_tight = options.dilationHFactor == options.dilationWFactor == 1
            is_whole = is_tight and net.shape(node.inputs[1])[3] >= 8
            if is_whole and len(planned.metadata) > 1 and (offsets := plan_of(planned))[0] > 0:
                offsets[0] -= 16
                right, wrong = run(saved(net.model)), run(with_plan(planned, *offsets))
                assert right and wrong
                self.assertNotEqual(right[0], wrong[0], seed)
                tried += 1
        self.assertGreater(tried, 5)

    def test_other_operators(self) -> None:
        for name, model in others():
            with self.subTest(name):
                self.check(model, *REFERENCE)

    def test_a_stored_plan(self) -> None:
        self.assertEqual(keywords(), SAMPLE.with_name("keywords.tflite").read_bytes())
        stored = SAMPLE.with_name("keywords-planned.tflite").read_bytes()
        before, after = run(keywords()), run(stored)
        assert before and after
        self.assertEqual((after[0], before[1], after[1]), (before[0], 8000, 4416))
        self.assertEqual(self.check(stored, *REFERENCE)["height"], 4416)

    @unittest.skipUnless(
        os.environ.get("TENURE_CORPUS") or os.environ.get("TENURE_REQUIRE_CORPUS"),
        "TENURE_CORPUS is not set",
    )
    def test_public_models(self) -> None:
        corpus = Path(os.environ["TENURE_CORPUS"])
        most = {
            "vww_96_int8": 37000,
            "pretrainedResnet_quant": 33400,
            "micro_speech_quantized": 4200,
        }
        for path in [*corpus.glob("models/*.tflite"), *corpus.glob("*/trained_lstm_int8.tflite")]:
            with self.subTest(path.name):
                self.check(path.read_bytes())
                report = self.check(path.read_bytes(), *REFERENCE)
                self.assertLessEqual(report["height"], most.get(path.stem, 2000))


class Traps(Checked):
    def test_a_variable_in_a_branch(self) -> None:
        graph, layer = improvable()
        inputs = [graph.constant(np.array([True])), layer]
        graph.add(
            "IF", inputs, graph.tensor("", 1, 4), "If", thenSubgraphIndex=1, elseSubgraphIndex=2
        )
        for branch in (Graph(graph.model), Graph(graph.model)):
            state = branch.tensor("state", 1, 4)
            branch.table.tensors[state].isVariable = True
            branch.add("ADD", [branch.input("", 1, 4), state], branch.tensor("", 1, 4), "Add")
        for options in [(), REFERENCE]:
            self.check(saved(graph.model), *options)

    def test_a_resource_variable(self) -> None:
        graph, layer = improvable()
        layer = graph.dense("", layer, 256)
        handle = graph.tensor("handle")
        graph.table.tensors[handle].type = 13
        graph.add("VAR_HANDLE", [], handle, "VarHandle", sharedName="sum")
        old = graph.add("READ_VARIABLE", [handle], graph.tensor("", 1, 256))
        new = graph.add("ADD", [old, layer], graph.tensor("", 1, 256), "Add")
        graph.add("ASSIGN_VARIABLE", [handle, new], new)
        graph.table.operators[-1].outputs = []
        self.assertEqual(
            self.check(saved(graph.model), *REFERENCE)["arena_parts"]["variables"], 1024
        )

    def test_what_is_not_known_gets_no_plan(self) -> None:
        graph, layer = improvable()
        graph.add("CUSTOM", [layer], graph.tensor("", 1, 4))
        graph.model.operatorCodes[-1].customCode = "Mystery"
        custom = saved(graph.model)
        graph, layer = improvable()
        graph.add("RELU", [layer], graph.tensor("", 1, 1))
        short = saved(graph.model)
        graph, layer = improvable()
        graph.add("ADD", [layer, graph.tensor("nothing", 1, 4)], graph.tensor("", 1, 4), "Add")
        for model, cause in [(custom, "Mystery"), (short, "RELU"), (saved(graph.model), "nothing")]:
            planned, report = embed(model, *REFERENCE)
            self.assertEqual(planned, model)
            self.assertIn(cause, report["reason"])
            self.assertEqual(report["unknown_needs"], ["Mystery"] * (model is custom))

    def test_a_faulty_cmsis_nn_kernel_is_named(self) -> None:
        def maximum(*shape: int) -> bytes:
            net = Network(0, "int8")
            x = net.start(1, 8, 8, 4)
            net.add("MAXIMUM", [x, net.start(*shape)], net.like(x))
            return saved(net.model)

        def row(stride: int) -> bytes:
            net = Network(0, "int8")
            x = net.start(1, 1, 60, 16)
            inputs, output = (
                [x, *net.filters(x, [16, 1, 5, 16], 0)],
                net.like(x, 1, 1, 60 // stride, 16),
            )
            net.add("CONV_2D", inputs, output, "Conv2D", strideH=1, strideW=stride)
            return saved(net.model)

        for model, target, is_faulty in [
            (maximum(1, 8, 1, 1), "cortex-m", True),
            (maximum(1, 1, 1, 4), "cortex-m", False),
            (row(2), "helium", True),
            (row(2), "cortex-m", False),
            (row(1), "helium", False),
        ]:
            report = embed(model, "--kernels", "cmsis-nn", target=target)[1]
            self.assertEqual("reads past" in (report["reason"] or ""), is_faulty)
            self.assertEqual(report["embedded"], not is_faulty)

    def test_the_best_of_the_old_plan_the_new_one_and_none_is_taken(self) -> None:
        def added(*offsets: int) -> bytes:
            graph = Graph(new_model())
            inputs = [graph.input(name, 1, 1024) for name in "ab"]
            graph.add("ADD", inputs, graph.tensor("", 1, 1024), "Add")
            return with_plan(graph.model, *offsets)

        kept = self.check(added(0, 4096, 0))
        self.assertEqual((kept["height"], "overlaps tensors" in kept["reason"]), (8192, True))
        self.assertEqual(self.check(added(0, 4096, 8192), *REFERENCE)["height"], 8192)
        for wasteful_or_broken in (added(0, 8192, 16384), added(0)):
            after = run(embed(wasteful_or_broken)[0])
            self.assertEqual(after and after[1], 12288)

    def test_a_reshape_to_minus_one(self) -> None:
        graph, layer = improvable()
        layer = graph.reshape("", graph.dense("", layer, 64), -1, 4)
        graph.add("RELU", [layer], graph.tensor("", 16, 4))
        self.assertTrue(self.check(saved(graph.model), *REFERENCE)["embedded"])

    def test_open_dimensions(self) -> None:
        def model(batch: int, is_sliced: bool = False) -> bytes:
            net = Network(3, "int8")
            x = net.start(batch, 8, 8, 4)
            for layer in (net.convolution, net.pad, net.pool, net.view, net.connected, net.mean):
                x = layer(x)
            if is_sliced:
                bounds = [net.ints(0, 0, 0, 0), net.ints(-1, -1, -1, -1)]
                net.add("SLICE", [x, *bounds], net.like(x))
            for tensor in net.table.tensors:
                if not tensor.buffer:
                    tensor.shapeSignature = [-1, *tensor.shape[1:]]
            return saved(net.model)

        planned, report = embed(model(1), *REFERENCE)
        self.assertEqual(report["open_inputs"], ["tensor 0"])
        planned, report = embed(planned, "--shape", "tensor 0=3x8x8x4", *REFERENCE)
        before, after = run(model(3)), run(planned, report["arena_bytes"])
        assert before and after
        self.assertEqual((after[0], report["open_inputs"]), (before[0], []))
        with self.assertRaisesRegex(ValueError, "leaves open"):
            embed(model(1), "--shape", "tensor 0=1x9x8x4")
        with self.assertRaisesRegex(ValueError, "SLICE.*--shape 'tensor"):
            embed(model(1, is_sliced=True), "--shape", "tensor 0=3x8x8x4")

    def test_appended_labels_still_open(self) -> None:
        file = io.BytesIO(saved(improvable()[0].model))
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr("labels.txt", "yes\nno\n")
            archive.writestr("more.txt", "up\n")
            archive.comment = b"a comment"
        self.assertTrue(self.check(file.getvalue())["embedded"])
        planned = embed(file.getvalue())[0]
        # Python would forgive offsets that are all short by the same amount, and others do not.
        directory = int.from_bytes(planned[planned.rindex(b"PK\5\6") + 16 :][:4], "little")
        self.assertEqual(planned[directory:][:4], b"PK\1\2")
        with zipfile.ZipFile(io.BytesIO(planned)) as archive:
            self.assertEqual(
                [archive.read(name) for name in archive.namelist()], [b"yes\nno\n", b"up\n"]
            )


if __name__ == "__main__":
    unittest.main(verbosity=2)
