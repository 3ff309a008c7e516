"""Loads a language model from the Hugging Face hub, or from a folder, and lets it continue a text.

python load_model.py HuggingFaceTB/SmolLM2-135M-Instruct "The capital of France is"
"""

import argparse

from transformers import AutoModelForCausalLM, AutoTokenizer

import tailrace.torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("text", nargs="?", default="The capital of France is")
arguments = parser.parse_args()

# In place of AutoModelForCausalLM.from_pretrained(arguments.model, device_map="cuda").
model = tailrace.torch.from_pretrained(AutoModelForCausalLM, arguments.model)
print(f"loaded {model.num_parameters():,} parameters onto {model.device}")

tokenizer = AutoTokenizer.from_pretrained(arguments.model)
tokens = tokenizer(arguments.text, return_tensors="pt").to(model.device)
print(tokenizer.decode(model.generate(**tokens, max_new_tokens=8, do_sample=False)[0]))
