"""Generates with a fifth of a model on the GPU, straight from its checkpoint."""

import tempfile

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

import tailrace.torch

device = "cuda" if tailrace.has_gpu() else "cpu"
prompt = torch.tensor([[1, 15, 27]], device=device)

with tempfile.TemporaryDirectory() as folder:
    # A small model with random weights stands in for one that was downloaded.
    config = LlamaConfig(vocab_size=256, hidden_size=128, intermediate_size=256)
    whole = AutoModelForCausalLM.from_config(config).to(device)
    whole.save_pretrained(folder)
    fifth = sum(parameter.nbytes for parameter in whole.parameters()) // 5

    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config).eval()
    with tailrace.torch.offload(model, weights=folder, device_memory=fifth) as offloaded:
        tokens = model.generate(prompt, max_new_tokens=4)
        print(offloaded.report())

assert torch.equal(tokens, whole.generate(prompt, max_new_tokens=4))
print(f"generated the same tokens on {tokens.device}")
