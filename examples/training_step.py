"""One small training step of PyTorch, as a workload for `cudabloat unused`."""

import torch
from torch import nn

model = nn.Sequential(
    nn.Embedding(1000, 256),
    nn.TransformerEncoderLayer(256, nhead=4, batch_first=True),
    nn.Linear(256, 1000),
).cuda()
optimizer = torch.optim.AdamW(model.parameters())
tokens = torch.randint(1000, (8, 128), device="cuda")

with torch.autocast("cuda", torch.bfloat16):
    loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
loss.backward()
optimizer.step()
print(f"loss {loss.item():.2f}")
