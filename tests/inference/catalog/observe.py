"""What llama.cpp makes of a GGUF, seen from a process of its own.

`python -m tests.inference.catalog.observe FILE` prints reference.json for that file.
"""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

TEXTS = [
    "Hello, world!  It's 12345.67 o'clock; we'll see.\n\n\tTabs\r\nand  spaces ",
    "Où est la clé du wifi ? naïve Größe 東京 🙂🙂",
    "<|im_start|>user\ndef f(x):\n    return x**2  # <|endoftext|><|im_end|>",
]
PROMPT = "<|im_start|>user\nName three kinds of fruit.<|im_end|>\n<|im_start|>assistant\n"


def observe(path, texts=(), logits_after=None, prompt=None):
    question = json.dumps({"path": str(path), "texts": texts, "logits_after": logits_after, "prompt": prompt})
    done = subprocess.run([sys.executable, "-P", __file__], input=question, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def weights_digest(path, size):
    """Of the tensors' bytes, which end the file. llama.cpp's quantiser writes them in an order of its own."""
    with open(path, "rb") as file:
        file.seek(-size, os.SEEK_END)
        return hashlib.file_digest(file, "sha256").hexdigest()


def _reference(path):
    from gguf import GGUFReader

    seen = observe(path, TEXTS, prompt=PROMPT)
    size = path.stat().st_size - int(GGUFReader(path).data_offset)
    return {"tokens": seen["tokens"], "greedy": seen["greedy"], "size": size, "sha256": weights_digest(path, size)}


def _answer(path, texts, logits_after, prompt):
    from llama_cpp import Llama

    model = Llama(path, n_ctx=256, n_threads=1, n_threads_batch=1, logits_all=bool(logits_after), verbose=False)
    answer = {"tokens": [model.tokenize(text.encode(), special=True) for text in texts]}
    if logits_after:
        model.eval(logits_after)
        answer["logits"] = model.scores[len(logits_after) - 1].tolist()
    if prompt:
        completion = model.create_completion(prompt, max_tokens=8, temperature=0, repeat_penalty=1)
        answer["greedy"] = completion["choices"][0]["text"]
    return answer


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(_reference(Path(sys.argv[1]))))
    else:
        print(json.dumps(_answer(**json.load(sys.stdin))))
