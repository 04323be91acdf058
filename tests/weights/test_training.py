"""The Adam baseline and pretraining, without Ray."""

import json
import math

import pytest
import torch
import transformers

import evoray
from evoray.data.corpus import read_lines
from evoray.data.dataset import SPLITS, Dataset
from evoray.models.training import warm_then_decay
from evoray.spec.weights import PretrainSpec
from evoray.weights import models
from evoray.weights.founders import load_base
from evoray.weights.pretrain import Pretrainer, masked, tokenize
from evoray.weights.rows import encode
from tests.support import TEAMS, tickets
from tests.weights.support import MINILM, plain_accuracy, saved, spec_of, tiny

DATA = {"data.path": "recipe:tickets", "data.limit": {"validation": 20, "test": 20}, "precision": "fp32"}


def test_a_trained_head_beats_chance_and_plain_transformers_gives_its_test_score(cli, tmp_path):
    ran = cli("train", "data.path=recipe:tickets", f"model.name={MINILM}", "evolve=head", "--out", tmp_path)
    record = json.loads((tmp_path / "training.json").read_text())
    assert ran.exit_code == 0 and f"{record['test']['accuracy']:.3f} on test" in ran.stdout
    assert plain_accuracy(tmp_path, tickets()) == record["test"]["accuracy"] > 0.7


@pytest.mark.parametrize("kind", [None, "distilbert"])
def test_training_repeats_itself_and_keeps_the_best_step(tmp_path, tokenizer, capsys, kind):
    name = kind and saved(tiny(kind, labels=None, hidden_dim=32), tmp_path / "encoder", tokenizer)
    settings = DATA | {"model.name": name, "training": {"steps": 5, "learning_rate": 1e-3}}
    one, two = (evoray.train(settings, out=tmp_path / out) for out in "ab")
    assert one["test"] == two["test"]
    seen = [line.split()[5].rstrip(",") for line in capsys.readouterr().err.splitlines() if line.startswith("step")]
    assert len(seen) == 6 and f"{one['validation']['accuracy']:.3f}" == max(seen)
    assert plain_accuracy(tmp_path / "a", tickets(validation=20), "validation") == one["validation"]["accuracy"]


def test_rows_are_read_as_plain_transformers_reads_them_and_at_a_length_that_can_be_raised_again(tmp_path, tokenizer):
    short = transformers.BertTokenizer(tokenizer.get_vocab(), model_max_length=8)
    folder = saved(tiny(), tmp_path, short)
    base = load_base([folder], spec_of("weights", evolve="all", model={"name": folder, "max_length": 500}), TEAMS)
    row = {"text": "A title [SEP] and a body of more than eight tokens", "team": TEAMS[0]}
    data = Dataset(["text"], "team", TEAMS, dict.fromkeys(SPLITS, (row,)))
    assert base.tokenizer.model_max_length == 64
    assert encode({"": data}, base.tokenizer, TEAMS)["", "test"].inputs["input_ids"].tolist() == [
        tokenizer.encode(row["text"])
    ]


def test_the_rate_rises_for_a_tenth_and_then_falls():
    rates = list(map(warm_then_decay(1.0, 100), range(1, 101)))
    assert rates[:10] == pytest.approx([step / 10 for step in range(1, 11)])
    assert rates[10:] == pytest.approx([step / 90 for step in range(90, 0, -1)])


def test_a_quarter_of_the_words_is_struck_and_no_padding_or_special_token():
    torch.manual_seed(0)
    ids, mask = torch.full((2000, 12), 7), (torch.arange(12) < 10).long().expand(2000, 12)
    corrupted, struck = masked(ids, mask, 0.25, 103, 30522)
    assert not struck[:, [0, 9, 10, 11]].any() and (corrupted[~struck] == 7).all()
    assert struck[:, 1:9].float().mean() == pytest.approx(0.25, abs=0.01)
    assert [(corrupted[struck] == token).float().mean() for token in (103, 7)] == pytest.approx([0.8, 0.1], abs=0.02)


def test_a_long_line_loses_no_token():
    corpus = tokenize(["word " * 300, "Two [SEP] words"], models.read_tokenizer(None, ""))
    assert [len(corpus.sequence(number)) for number in range(3)] == [128, 128, 50]
    assert corpus.sequence(3).count(102) == 1


def test_pretraining_learns_and_gives_a_model_that_plain_transformers_loads(tmp_path):
    tokenizer = models.read_tokenizer(None, "")
    spec = PretrainSpec(training={"epochs": 8, "batch_size": 8, "learning_rate": 2e-3}, precision="fp32")
    files, loss = Pretrainer(spec, tokenize(["the cat sat on the mat"] * 8, tokenizer), tokenizer).pretrain(0)
    assert loss < 0.8 * math.log(len(tokenizer))
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    words = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path).get_input_embeddings().weight
    assert torch.equal(models.load(str(tmp_path), ["a", "b"]).bert.embeddings.word_embeddings.weight, words)


def test_a_corpus_is_a_text_file_a_folder_or_a_table(tmp_path):
    (tmp_path / "a.txt").write_text("Café one\n\n two \n", encoding="utf-16", newline="\r\n")
    (tmp_path / "b.txt").write_text("three")
    (tmp_path / "c.csv").write_text("id,text\n1,four\n")
    assert [read_lines(str(tmp_path / name)) for name in ("a.txt", "", "c.csv")] == [
        ["Café one", "two"],
        ["Café one", "two", "three"],
        ["four"],
    ]
    for name, message in (("missing.txt", "No such file"), ("missing", "no file or folder")):
        with pytest.raises(evoray.InputError, match=message):
            read_lines(str(tmp_path / name))
