"""Compress sentence embeddings, and see how many nearest neighbours survive.

Usage: python embeddings.py [SENTENCES]. The sentences come from Python's own help text, and the model is the ONNX copy
of sentence-transformers/all-MiniLM-L6-v2, downloaded on first use.
"""

import re
import sys
from pydoc_data.topics import topics

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from eigenlens import PCA

MODEL = "Xenova/all-MiniLM-L6-v2"


def embed(sentences):
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = None
    tokenizer = tokenizer.compile()
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    for sentence in sentences:
        ids = np.array([tokenizer.encode(sentence).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        pooled = session.run(None, inputs)[0].mean(axis=1)
        yield pooled / np.linalg.norm(pooled)


def neighbours(rows, count=10):
    distances = (rows**2).sum(axis=1) - 2 * rows @ rows.T
    np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1)[:, :count]


found = re.split(r"(?<=\.) ", " ".join(" ".join(topics.values()).split()))
sentences = sorted({each for each in found if 40 < len(each) < 200})[: int(sys.argv[1]) if sys.argv[1:] else None]
X = np.concatenate(list(embed(sentences)))
exact = neighbours(X)
print(f"{len(X)} sentences, {X.shape[1]} dimensions")
for k in (16, 32, 64, 128, 256):
    pca = PCA(k)
    approximate = neighbours(pca.fit_transform(X))
    recall = np.mean([np.isin(a, b).mean() for a, b in zip(exact, approximate, strict=True)])
    print(f"k={k}: {pca.explained_variance_ratio_.sum():.0%} of the variance, recall at 10 of {recall:.0%}")
