"""Whole runs on real Ray with real models, each model family in each role."""

import json
import subprocess

import pytest
import torch
import transformers

import evoray
from evoray.matching.labels import match_label
from evoray.prompts.instruction import Instruction
from evoray.runtime.cluster import connected
from tests.support import CHAT, EVORAY, SMALL_SEARCH, T5, TEAMS, arguments, outcome, tickets

SMALL = {"population": 3, "generations": 1, "data.limit": {"train": 8, "validation": 6, "test": 6}, "precision": "fp32"}


@pytest.fixture(scope="module")
def shared_ray():
    with connected(None):
        yield


@pytest.fixture
def mocked_operator(endpoint, shared_ray):
    return SMALL | {"operator": {"name": "mock", "base_url": endpoint.url}, "objectives": ["performance", "length"]}


@pytest.mark.long
def test_a_small_search_runs_from_the_command_line_with_no_library_noise(tmp_path):
    command = [*EVORAY, "run", "demo", *arguments(SMALL), f"operator.name={CHAT}", "actors=2", "--out", "run"]
    command += ["method=prompt", "examples=1"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    beginnings = " ".join(dict.fromkeys(line.split()[0] for line in ran.stderr.splitlines()))
    assert beginnings == "Data: Labels Start: Objectives: Estimate: Operator: Preparing Placement: generation Scoring"
    result = evoray.load(tmp_path / "run")
    assert result.usage.candidates > 3 and result.baseline.text[:40] in ran.stdout
    assert all(member.test for member in (*result.front, result.baselines["calibrated"]))


@pytest.mark.long
def test_a_decoder_only_model_gives_one_result_on_any_number_of_actors(mocked_operator, tmp_path):
    settings = mocked_operator | {"model.name": CHAT}
    one, three = (evoray.run(SMALL_SEARCH, settings | {"actors": count}, out=tmp_path / str(count)) for count in (1, 3))
    assert outcome(one) == outcome(three)


@pytest.mark.long
def test_summaries_are_generated_and_scored_by_rouge(mocked_operator, tmp_path):
    rows = [
        {"text": row["ticket"], "summary": " ".join(row["ticket"].split()[:4])} for row in tickets().splits["train"]
    ]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    settings = mocked_operator | {"data.path": tmp_path / "rows.json", "instructions": "Summarize.", "examples": 0}
    result = evoray.run(SMALL_SEARCH, settings, out=tmp_path / "run")
    assert result.scoring == "generate" and 0.1 < result.baseline.test["rouge1"] < 1


@pytest.mark.long
def test_an_embedded_operator_serves_an_endpoint_task(endpoint, shared_ray, tmp_path, capsys):
    result = evoray.run(endpoint.spec(generations=1, examples=0), {"operator.name": CHAT}, out=tmp_path)
    assert result.usage.calls > len(endpoint.calls) == result.usage.rows_scored
    assert "Placement: No actors score" in capsys.readouterr().err


@pytest.mark.long
@pytest.mark.parametrize("finetune", ["every", "recommended"])
def test_the_kept_model_gives_the_reported_test_score_in_plain_transformers(mocked_operator, tmp_path, finetune):
    training = {"epochs": 2, "learning_rate": 1e-3, "batch_size": 8}
    settings = {"finetune": finetune, "training": training, "examples": 0, "population": 2, "scoring": "generate"}
    settings["instructions"] = ["Which team is this for: account, billing, shipping or technical?"]
    result = evoray.run(SMALL_SEARCH, mocked_operator | settings, out=tmp_path)
    folder, data = tmp_path / result.best.model, tickets(test=6)
    model, base = (transformers.AutoModelForSeq2SeqLM.from_pretrained(name) for name in (folder, T5))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert not torch.equal(model.lm_head.weight, base.lm_head.weight)
    prompts = [Instruction(result.best.text).render(row, data) for row in data.splits["test"]]
    written = model.generate(**tokenizer(prompts, padding=True, return_tensors="pt"), max_new_tokens=8)
    answers = tokenizer.batch_decode(written, skip_special_tokens=True)
    right = [answer.lower() == row["team"] for answer, row in zip(answers, data.splits["test"], strict=True)]
    assert result.best.test["accuracy"] == pytest.approx(sum(right) / 6)
    tested = {member.id for member in (*result.front, result.baseline) if member.test}
    assert tested == {result.baseline.id, *(each.id for each in result.front[: None if finetune == "every" else 1])}


@pytest.mark.long
@pytest.mark.parametrize(("name", "scoring"), [(T5, "generate"), (CHAT, "generate"), (T5, "labels")])
def test_an_exported_prompt_gives_its_test_score_and_tokens_in_plain_transformers(
    mocked_operator, tmp_path, name, scoring
):
    settings = {"data.path": "recipe:tickets", "model.name": name, "scoring": scoring, "generations": 2}
    result = evoray.run("prompt", mocked_operator | settings | {"objectives": []}, out=tmp_path / "run")
    saved = json.loads((evoray.export(tmp_path / "run", to=tmp_path / "out") / "prompt.json").read_text())
    loader = transformers.AutoModelForSeq2SeqLM if name == T5 else transformers.AutoModelForCausalLM
    model = loader.from_pretrained(saved["model"], dtype=torch.float32)
    tokenizer, right, tokens = transformers.AutoTokenizer.from_pretrained(saved["model"]), 0, 0
    for row in tickets(test=6).splits["test"]:
        content = saved["messages"][0]["content"].replace(saved["placeholders"]["ticket"], row["ticket"])
        chat = [{"role": "user", "content": content}]
        ids = torch.tensor(
            [
                (
                    tokenizer(content)
                    if name == T5
                    else tokenizer.apply_chat_template(chat, add_generation_prompt=True)
                ).input_ids
            ]
        )
        if scoring == "labels":
            words = {
                label: tokenizer(word, return_tensors="pt").input_ids for label, word in saved["label_words"].items()
            }
            scores = {n: saved["label_bias"][n] - model(ids, labels=w).loss * w.shape[1] for n, w in words.items()}
            answer = tokenizer(max(scores, key=scores.get)).input_ids
        else:
            answer = model.generate(ids, **saved["generate"])[0, 1 if name == T5 else ids.shape[1] :]
        right += match_label(tokenizer.decode(answer, skip_special_tokens=True), TEAMS) == row["team"]
        tokens += ids.shape[1] + len(answer)
    assert (result.best.test["accuracy"], result.best.test["tokens"]) == pytest.approx((right / 6, tokens / 6))


def test_a_request_that_cannot_fit_is_refused_and_leaves_no_folder(mocked_operator, tmp_path):
    with pytest.raises(evoray.InputError, match=r"Demand: .* for 100,000 actors.\nSupply: "):
        evoray.run(SMALL_SEARCH, mocked_operator | {"actors": 100_000}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
