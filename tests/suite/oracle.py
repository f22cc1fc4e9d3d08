"""What transformers makes of a model, for the Rust tests.

oracle.py vectors MODEL LAYER TEXT...    prints the vector of each word piece, as JSON
oracle.py trace FOLDER                   saves it as last.pt, and with its hidden states as all.pt
"""

import json
import os
import sys

import torch
import transformers


def print_vectors(name, layer, *texts):
    # The tiny models of all families come with BERT's vocabulary.
    kind = transformers.BertTokenizer if os.path.isdir(name) else transformers.AutoTokenizer
    tokenizer = kind.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name)
    outputs = (
        model(tokenizer(text, return_tensors="pt").input_ids, output_hidden_states=True) for text in texts
    )
    rows = [row for out in outputs for row in out.hidden_states[int(layer)][0, 1:-1].tolist()]
    print(json.dumps([[round(value, 4) for value in row] for row in rows]))


class Positional(torch.nn.Module):
    def __init__(self, model, with_states):
        super().__init__()
        self.model, self.with_states = model, with_states

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids, attention_mask, output_hidden_states=self.with_states).to_tuple()


def trace(folder):
    model = transformers.AutoModel.from_pretrained(folder)
    ids, mask = torch.tensor([[2, 5, 3], [2, 3, 0]]), torch.tensor([[1, 1, 1], [1, 1, 0]])
    for name, with_states in (("last", False), ("all", True)):
        torch.jit.trace(Positional(model, with_states), (ids, mask)).save(f"{folder}/{name}.pt")


with torch.no_grad():
    {"vectors": print_vectors, "trace": trace}[sys.argv[1]](*sys.argv[2:])
