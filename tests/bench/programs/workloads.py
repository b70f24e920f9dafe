"""Programs that know nothing of Tenure. `compare.py` drives them one step at a time.

`python workloads.py NAME THREADS` imports what the program needs and prints an empty line. It then
answers each line of its input with the result of one step.
"""

import os
import random
import sys
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

# The first item comes after the imports, so that memory can be counted from there.
Steps = Iterator[float]
MINILM = "Xenova/all-MiniLM-L6-v2"


def requests() -> Iterator[tuple[int, int]]:
    """The batch sizes and lengths that a server sees."""
    sizes = random.Random(7)
    while True:
        yield sizes.randrange(1, 33), sizes.randrange(16, 193)


def from_transformers(*names: str) -> list[Any]:
    import torch
    import transformers

    torch.manual_seed(7)
    transformers.logging.set_verbosity_error()
    return [torch, *(getattr(transformers, name) for name in names)]


def gpt2_train() -> Steps:
    torch, config, network = from_transformers("GPT2Config", "GPT2LMHeadModel")
    yield 0
    model = network(config(n_embd=256, n_head=4, n_layer=2))
    adam, lengths = torch.optim.AdamW(model.parameters()), random.Random(7)
    while True:
        text = torch.randint(model.config.vocab_size, (4, lengths.randrange(64, 193)))
        adam.zero_grad()
        loss = model(input_ids=text, labels=text).loss
        loss.backward()
        adam.step()
        yield float(loss.detach())


def resnet_infer() -> Steps:
    torch, config, network = from_transformers("ResNetConfig", "ResNetForImageClassification")
    yield 0
    model = network(config()).eval()
    with torch.no_grad():
        while True:
            yield float(model(pixel_values=torch.rand(8, 3, 224, 224)).logits.mean())


def minilm_serve() -> Steps:
    torch, config, network = from_transformers("BertConfig", "BertModel")
    yield 0
    model = network(config(num_hidden_layers=6, hidden_size=384, intermediate_size=1536)).eval()
    with torch.no_grad():
        for shape in requests():
            text = torch.randint(model.config.vocab_size, shape)
            yield float(model(input_ids=text).last_hidden_state.mean())


def onnx_serve() -> Steps:
    import huggingface_hub
    import numpy as np
    import onnxruntime

    model = huggingface_hub.hf_hub_download(MINILM, "onnx/model.onnx")
    settings = onnxruntime.SessionOptions()
    settings.enable_cpu_mem_arena = "WITH_ARENA" in os.environ
    settings.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    words = np.random.default_rng(7)
    yield 0
    session = onnxruntime.InferenceSession(model, settings)
    for shape in requests():
        inputs = {
            "input_ids": words.integers(30_000, size=shape),
            "attention_mask": np.ones(shape, np.int64),
            "token_type_ids": np.zeros(shape, np.int64),
        }
        yield float(session.run(["last_hidden_state"], inputs)[0].mean())


def numpy_stencil() -> Steps:
    """Heat spreading through a plate, with a temporary array for every operator."""
    import numpy as np

    noise = np.random.default_rng(7)
    yield 0
    plate = noise.random((2500, 2500))
    while True:
        flow = sum(np.roll(plate, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * plate
        plate = np.clip(plate + 0.2 * flow, 0.1, 0.9)
        del flow
        yield float(plate[9, 9])


def numpy_untouched() -> Steps:
    """Two arrays of 2 GiB that are hardly used, and a buffer that grows to 100 MB."""
    import numpy as np

    yield 0
    for step in count():
        counts, reserve, journal = np.zeros(2**28), np.empty(2**28), bytearray()
        counts[:: 2**22] += step
        reserve[:1] = step
        while len(journal) < 10**8:
            journal.extend(bytes(50_000))
        result = float(counts[: 2**20].sum() + reserve[0])
        del counts, reserve, journal
        yield result


# Each with the number of steps that are timed.
WORKLOADS: dict[str, tuple[Callable[[], Steps], int]] = {
    "gpt2-train": (gpt2_train, 10),
    "resnet-infer": (resnet_infer, 8),
    "minilm-serve": (minilm_serve, 20),
    "onnx-serve": (onnx_serve, 20),
    "numpy-stencil": (numpy_stencil, 20),
    "numpy-untouched": (numpy_untouched, 5),
}

if __name__ == "__main__":
    name, threads = sys.argv[1:]
    os.environ.update(OMP_NUM_THREADS=threads, OPENBLAS_NUM_THREADS=threads)
    steps = WORKLOADS[name][0]()
    next(steps)
    print(flush=True)
    for _ in sys.stdin:
        print(next(steps), flush=True)
