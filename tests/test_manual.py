"""Every spec and every `evoray` command in the manual: as printed in a dry run, and then for real at a small size.

test_examples.py follows the tutorial and the example projects, and test_architecture.py the page on adding a method.
"""

import csv
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

import evoray
from evoray.runtime.cluster import connected
from tests.methods.mopo.support import writer
from tests.methods.prompt.support import TRUTH, asked_ticket, billed, world
from tests.support import T5, is_operator, is_probe, last_turn
from tests.test_docs import DOCS, ROOT, blocks
from tests.weights.support import MINILM, saved, tiny

TESTED_ELSEWHERE = ("tutorial.md", "adding-a-method.md")
PAGES = [page for page in sorted([ROOT / "README.md", *DOCS.rglob("*.md")]) if page.name not in TESTED_ELSEWHERE]
GUIDES = [page for page in PAGES if page.parent.name != "results"]
SERVED = ("mock", "gpt-4.1-mini", "my-model", "other-model", "small-model", "large-model", "Qwen/Qwen2.5-7B-Instruct")
NEED_A_GPU_OR_A_CLOUD = ("run-on-one-gpu.md", "run-on-a-cluster.md")
SEARCH = ["population=4", "generations=1", "actors=1"]
ROWS = ["data.limit.train=16", "data.limit.validation=8", "data.limit.test=8"]


def steps(page):
    """A page's command lines in order. A spec stands for the command that runs it."""
    for number, (language, text) in enumerate(re.findall(r"(?ms)^```(sh|yaml)\n(.*?)^```", page.read_text())):
        if language == "yaml":
            yield ["evoray", "run", "page.yaml", "--out", f"runs/page{number}"], text
        for line in text.replace("\\\n", " ").splitlines() if language == "sh" else ():
            words = shlex.split(line, comments=True)
            if "submit.py" in line:
                passed = words[[each.endswith("submit.py") for each in words].index(True) + 1 :]
                passed = passed[1:] if passed[0] == "--" else passed
                words = ["evoray", *([] if passed[0] == "show" else ["run"]), *passed]
            if words[0] == "evoray" or "send.py" in line:
                yield words, None


def write_table(name, header, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """The tables, prompts, corpora and models that the pages assume their reader to have."""
    import peft

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home := tmp_path_factory.mktemp("manual"))
        rows, moods = list(TRUTH.items()), ("bad", "good")
        few = sorted(TRUTH, key=len)[:16]
        write_table("tickets.csv", ["ticket", "team"], rows[:160])
        write_table("unlabelled.csv", ["ticket"], ([f"{text} ({n})"] for text in TRUTH for n in range(2)))
        write_table("june.csv", ["ticket", "team"], rows[100:])
        write_table("headlines.csv", ["text", "summary"], ((text, text[:25]) for text in few))
        write_table("labelled_replies.csv", ["text", "tone"], ((t, ("formal", "casual")[len(t) % 2]) for t in TRUTH))
        write_table("reviews.csv", ["text", "aspect", "label"], ((t, team, moods[len(t) % 2]) for t, team in rows))
        Path("sst2").mkdir()
        for name in ("films.csv", "shops.csv", "topics.csv", "sst2/train.csv"):
            write_table(name, ["text", "label"], ((text, moods[n % 2]) for n, text in enumerate(few)))
        for name in ("wikitext.txt", "lm1b.txt"):
            Path(name).write_text("\n".join(list(TRUTH)[:60]))
        Path("system.md").write_text("You work for Acme Ltd. Route the ticket. Reply with the team alone.")
        Path("user.txt").write_text("Review: {text}")
        Path("spec.yaml").write_text("method: prompt\ndata: {path: tickets.csv}\nmodel: {name: google/flan-t5-small}")
        shutil.copytree(ROOT / "clusters", "clusters")
        tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
        saved(tiny(labels=None), "models/encoder", tokenizer)
        saved(tiny(labels=["formal", "informal"]), "models/formality", tokenizer)
        for seed, name in enumerate(("models/films", "models/shops")):
            torch.manual_seed(seed)
            classifier = transformers.AutoModelForSequenceClassification.from_pretrained(
                MINILM, id2label=dict(enumerate(moods))
            )
            saved(classifier, name, tokenizer)
        for name in ("adapters/topics", "adapters/headlines"):
            config = peft.LoraConfig(r=2, target_modules=["q", "v"], init_lora_weights=False)
            saved(peft.get_peft_model(transformers.AutoModelForSeq2SeqLM.from_pretrained(T5), config), name)
    return home


@pytest.fixture
def home(readers_files, tmp_path, monkeypatch):
    shutil.copytree(readers_files, tmp_path / "home", copy_function=lambda old, new: Path(new).hardlink_to(old))
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.setenv("MY_KEY", "secret")


def test_every_script_that_the_manual_runs_exists_and_has_the_options_given_to_it():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    runs = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("python benchmarks/")]
    sources = {script: "".join(p.read_text() for p in (ROOT / script).parent.glob("*.py")) for script, *_ in runs}
    assert len(runs) > 10 and [script for script in sources if not (ROOT / script).is_file()] == []
    assert [w for script, *words in runs for w in words if w.startswith("--") and f'"{w}"' not in sources[script]] == []


@pytest.fixture(scope="module")
def shared_ray():
    with connected(None):
        yield


@pytest.mark.long
@pytest.mark.parametrize("page", [page for page in GUIDES if any(steps(page))], ids=lambda page: page.stem)
def test_each_run_is_accepted_as_printed_and_the_page_can_be_followed(page, home, cli, endpoint, shared_ray):
    endpoint.answer, endpoint.listing = any_task, (200, {"data": [{"id": name} for name in SERVED]})
    for (program, command, *words), spec in steps(page):
        if needs_an_earlier_run(words):
            own = {"method": "prompt", "objectives": None, "data.path": "tickets.csv", "data.limit": None}
            evoray.run(endpoint.spec(**own, **{"model.price": {"input": 0.4, "output": 1.6}}), out="runs/tickets")
        Path("page.yaml").write_text(spec or "")
        if command == "run":
            done = cli(command, *words, "--dry-run")
            assert done.exit_code == 0, (words, done.output)
        if page.name in NEED_A_GPU_OR_A_CLOUD or "operator.serve=llama.cpp" in words:
            continue
        if program == "python":
            assert subprocess.check_output([sys.executable, command, *words], text=True).strip()
            continue
        Path("page.yaml").write_text(at_the_mock(spec or "", endpoint))
        words, into = (words[:-2], words[-1]) if ">" in words else (words, None)
        done = cli(command, *smaller(command, words, endpoint))
        assert done.exit_code == 0, (command, words, done.output)
        if into:
            Path(into).unlink()
            Path(into).write_text(done.stdout)


def needs_an_earlier_run(words):
    """A page may speak of runs/tickets without making it."""
    line = " ".join(words)
    return "runs/tickets" in line and "--out runs/tickets" not in line and not Path("runs/tickets").exists()


def any_task(body):
    asked = "\n".join(turn["content"] for turn in body["messages"])
    if "<reply_a>" in last_turn(body):
        return billed(body, "Better: A")
    if "Rubric:" in last_turn(body):
        return billed(body, "4")
    if "<tone>" in asked or "<emotion>" in asked or not (is_operator(body) or asked_ticket(asked)):
        return writer(body)
    if "Review:" in last_turn(body) and not (is_operator(body) or is_probe(body)):
        return billed(body, f'{{"aspect": "{TRUTH[asked_ticket(last_turn(body))]}", "label": "good"}}')
    return world(body)


def at_the_mock(text, endpoint):
    return re.sub(r"https?://[\w.:]+/v1", endpoint.url, text)


def smaller(command, words, endpoint):
    """The words with the mock's address, and with settings that only make the work small."""
    words, line = [at_the_mock(word, endpoint) for word in words], " ".join(words)
    line += "".join(Path(word).read_text() for word in words if word in ("page.yaml", "spec.yaml"))
    if command == "pretrain":
        return [*words, "training.epochs=1", "--seeds", "2"]
    if command == "train":
        return [*words, *ROWS, "training.epochs=1"]
    if command not in ("run", "sweep") or "--dry-run" in words:
        return words
    if words[0] == "mopo":
        encoders = [f"classifiers.{name}.model=models/encoder" for name in ("reports", "posts", "headlines")]
        words += [*encoders, "model.name=mock", f"model.base_url={endpoint.url}", "variation=[sentence,combine]"]
    if "mopo" in line:
        return [*words, *SEARCH, "texts=2", "final_texts=2"]
    if (words[0] in ("auto", "prompt", "instoptima") or "method: prompt" in line) and "base_url" not in line:
        words += ["operator.name=mock", f"operator.base_url={endpoint.url}"]
    if "instoptima" in line:
        words += ["objectives=[performance,length]", "examples=0"]
    rows = [] if "sets" in line or "agreement" in line else ROWS
    return [*words, *SEARCH, *rows, *(["--seeds", "1"] if command == "sweep" else [])]
