"""Programs that know nothing of Tenure. `compare.py` drives them one step at a time.

`python workloads.py NAME THREADS` imports what the program needs and prints an empty line. It then
answers each line of its input with the result of one step.
"""

import os
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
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


def conv_train() -> Steps:
    """ResNet-18 learns from batches whose images change size from step to step."""
    torch, config, network = from_transformers("ResNetConfig", "ResNetForImageClassification")
    yield 0
    shape = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic"}
    model, sides = network(config(num_labels=100, **shape)), random.Random(7)
    descent = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    while True:
        images = torch.rand(8, 3, sides.randrange(128, 257), sides.randrange(128, 257))
        descent.zero_grad()
        loss = model(pixel_values=images, labels=torch.randint(100, (8,))).loss
        loss.backward()
        descent.step()
        yield float(loss.detach())


def kv_sessions() -> Steps:
    """The last 24 chats each keep four layers of cache for 4,096 tokens, and use 50 to 400."""
    import torch

    torch.manual_seed(7)
    yield 0
    width, lengths = 512, random.Random(7)
    projection = torch.randn(width, 4 * width)
    chats: deque[list[Any]] = deque(maxlen=24)
    while True:
        tokens = torch.randn(lengths.randrange(50, 401), width)
        layers = [torch.empty(4096, width) for _ in range(4)]
        for number in range(len(layers)):
            tokens = torch.layer_norm((tokens @ projection).relu() @ projection.T, (width,))
            layers[number][: len(tokens)] = tokens
        chats.append(layers)
        yield float(tokens[0, 0])


def sparse_masks() -> Steps:
    """200 masks of a Full HD frame, each of which marks one square of 40 pixels."""
    import numpy as np

    places = random.Random(7)

    def mask() -> Any:
        frame = np.zeros((1080, 1920), np.uint8)
        frame[places.randrange(1000) :, places.randrange(1800) :][:40, :40] = 1
        return frame

    yield 0
    while True:
        yield len([mask() for _ in range(200)])


def roomy_buffers() -> Steps:
    """Between dense sums, each client gets 3 MB for good and uses at most 80 kB of it."""
    import numpy as np

    lengths = random.Random(7)
    yield 0
    signal, buffers = np.ones(2**20, np.float32), []
    for client in count(1):
        level = float(np.sum(np.tanh(signal) * 2 + signal))
        buffers.append(np.empty(750_000, np.float32))
        buffers[-1][: lengths.randrange(1000, 20_001)].fill(level)
        if client % 20 == 0:
            yield level


def thread_records() -> Steps:
    """A server with 16 threads. A request makes up to 1,500 records of 4 to 96 kB, and leaves one
    small extract behind. Two come singly, and then 16 at once."""
    import numpy as np

    seeds, extracts = random.Random(7), []

    def serve(seed: int) -> int:
        draw = random.Random(seed).randrange
        records = [np.ones(draw(500, 12_001)) for _ in range(draw(50, 1501))]
        extracts.append(np.array(records[-1][:300]))
        return len(records)

    yield 0
    with ThreadPoolExecutor(16) as server:
        while True:
            bursts = [[seeds.getrandbits(32) for _ in range(size)] for size in (1, 1, 16)]
            yield sum(sum(server.map(serve, burst)) for burst in bursts)


def two_phases() -> Steps:
    """First 12,000 arrays of 32 kB, of which a small sum is kept, and then a few of 128 MB."""
    import numpy as np

    yield 0
    sums = []
    while True:
        series = [np.full(4000, float(number)) for number in range(12_000)]
        sums.append(sum(series[::1000]))
        series.clear()
        field = np.ones((4000, 4000))
        result = float(np.sum(field * 2 + np.sqrt(field)))
        del field
        yield result


# Each with the number of steps that are timed.
WORKLOADS: dict[str, tuple[Callable[[], Steps], int]] = {
    "gpt2-train": (gpt2_train, 10),
    "resnet-infer": (resnet_infer, 8),
    "minilm-serve": (minilm_serve, 20),
    "onnx-serve": (onnx_serve, 20),
    "numpy-stencil": (numpy_stencil, 20),
    "numpy-untouched": (numpy_untouched, 5),
    "conv-train": (conv_train, 10),
    "kv-sessions": (kv_sessions, 30),
    "sparse-masks": (sparse_masks, 5),
    "roomy-buffers": (roomy_buffers, 10),
    "thread-records": (thread_records, 6),
    "two-phases": (two_phases, 3),
}

if __name__ == "__main__":
    name, threads = sys.argv[1:]
    os.environ.update(OMP_NUM_THREADS=threads, OPENBLAS_NUM_THREADS=threads)
    steps = WORKLOADS[name][0]()
    next(steps)
    print(flush=True)
    for _ in sys.stdin:
        print(next(steps), flush=True)
