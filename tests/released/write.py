"""Write a small run folder of each method with the evoray of the working directory, and pack them.

Run it once at each release that has a new format:

PYTHONPATH=. python tests/released/write.py MODEL_FOLDER ARCHIVE.tar.xz
"""

import os
import subprocess
import sys
import tarfile
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import transformers

import evoray
from tests.methods.mopo.support import TASK, writer
from tests.methods.prompt.support import spec_of, world
from tests.support import EVORAY, MockEndpoint, arguments, error, is_operator, last_turn, tickets
from tests.weights.support import tiny

CODE = "tests.released.user_code"
LIMIT = {"data.limit": {"validation": 12, "test": 12}}


def write_model(folder):
    words = sorted({word for row in tickets().splits["train"] for word in row["ticket"].lower().split()})[:150]
    vocabulary = {word: place for place, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=32).save_pretrained(folder)
    tiny(labels=None, vocab_size=len(vocabulary), num_hidden_layers=1).save_pretrained(folder)


def write_runs(endpoint, model, out):
    prompt = spec_of(endpoint, **LIMIT, **{"model.extra_body": {"stop": ["\n"]}})
    evoray.run(prompt, out=out / "prompt")
    evoray.evaluate(out / "prompt", {"data.path": "recipe:tickets", "data.limit.test": 6})
    evoray.run(prompt, {"method": "instoptima", "objectives": ["performance", "length"]}, out=out / "instoptima")
    subprocess.run([*EVORAY, "sweep", "prompt", *arguments(prompt), "--seeds", "2", "--out", out / "sweep"], check=True)

    faulty = [row["ticket"] for row in tickets(test=12).splits["test"][:4]]
    endpoint.answer = lambda body: error(503) if any(each in last_turn(body) for each in faulty) else world(body)
    evoray.run(prompt, out=out / "prompt-with-503s")

    endpoint.calls.clear()
    endpoint.answer = lambda body: error(401) if sum(map(is_operator, endpoint.calls)) > 4 else world(body)
    with suppress(evoray.RunError):
        evoray.run(prompt, out=out / "prompt-unfinished")

    endpoint.answer = writer
    small = {"objectives": [f"{CODE}:sunny"], "generations": 2, "texts": 2, "final_texts": 3}
    evoray.run("mopo", TASK | small | {"model": prompt["model"]}, out=out / "mopo")

    small = {"data.path": "recipe:tickets", "model.name": model, "population": 4, "generations": 2, "precision": "fp32"}
    for method in ("ega", "weights"):
        evoray.run(method, small | LIMIT, out=out / method)
    variation = [f"{CODE}:draw", f"{CODE}:flip"]
    custom = {"method": "custom", "problem": f"{CODE}:Bits", "variation": variation, "population": 4, "generations": 2}
    evoray.run(custom, out=out / "custom")


def packed(entry):
    """Without the reports, which are large and can be written anew, and without logs."""
    if entry.name.endswith(("report.html", "log.txt", "/tune")):
        return None
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    os.environ["OPENAI_API_KEY"] = "none"
    write_model(sys.argv[1])
    with MockEndpoint() as server, TemporaryDirectory() as scratch, tarfile.open(sys.argv[2], "w:xz") as archive:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        write_runs(server, sys.argv[1], Path(scratch))
        archive.add(scratch, ".", filter=packed)
