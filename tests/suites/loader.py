"""Trains for three epochs on batches from forked workers, and prints each epoch's loss."""

import torch
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.set_num_threads(1)
images = TensorDataset(torch.rand(256, 3, 128, 128), torch.randint(16, (256,)))
batches = DataLoader(images, 32, shuffle=True, num_workers=2, multiprocessing_context="fork")
model = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU())
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    for pixels, labels in batches:
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(pixels).mean((2, 3)), labels)
        loss.backward()
        optimiser.step()
    print(loss.item())
