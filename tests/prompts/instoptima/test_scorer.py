from dataclasses import replace

import pytest
import torch

from evoray.errors import InputError
from evoray.llm import embedded, memory
from evoray.llm.chat import TOO_LONG, Request
from evoray.prompts.instoptima.finetune import accumulate
from evoray.prompts.instoptima.problem import resolve
from evoray.prompts.instoptima.scorer import Scorer, prepare
from evoray.prompts.instruction import Instruction
from evoray.prompts.prompter import Prompter
from evoray.specfile import read_spec
from tests.support import CHAT, T5, tickets

DATA = tickets(train=8, validation=4, test=4)
ROUTE = Instruction("Route the ticket.")


def spec_of(data=DATA, **overrides):
    return resolve(read_spec("demo", {"objectives": ["performance"], "precision": "fp32"} | overrides), data)


@pytest.mark.parametrize("definition", ["Route the ticket.", "Route {ticket} and then {ticket} to a team."])
def test_a_long_row_is_shortened_and_counted_while_the_instruction_stays_whole(definition):
    data = replace(DATA, splits=DATA.splits | {"test": [{"ticket": "start " + "word " * 900, "team": "billing"}]})
    scorer, instruction = Scorer(spec_of(), data), Instruction(definition)
    [prompt], _ = scorer.prompter.prompts(instruction, data.splits["test"])
    text = scorer.prompter.codec.text(prompt)
    assert 480 < len(prompt) <= 512
    assert all(part in text for part in [*definition.split("{ticket}"), "start word"]) and text.endswith("Team:")
    assert scorer.score(instruction, "test", False, False)[0].caveats == {"input shortened to fit": 1}


def test_an_instruction_that_leaves_no_room_is_not_scored():
    assert Scorer(spec_of(), DATA).score(Instruction("word " * 500), "test", False, False)[0].error == TOO_LONG


def test_a_decoder_only_model_keeps_room_for_its_answer():
    prompter = Prompter(spec_of(**{"model.name": CHAT, "model.max_tokens": 8000}), DATA)
    [prompt], shortened = prompter.prompts(ROUTE, [{"ticket": "word " * 300}])
    assert shortened == 1 and len(prompt) <= 8192 - 8000


@pytest.mark.parametrize(
    ("labels", "overrides", "message"),
    [
        (DATA.labels, {"instructions": ["word " * 500]}, r"Instruction 1 needs 5\d\d tokens .* takes 512"),
        (["\u597d", "\u574f"], {}, "cannot tell the labels"),
        (DATA.labels, {"model.name": "FacebookAI/roberta-base"}, "expected a model that writes text"),
        (DATA.labels, {"objectives": ["perplexity"], "perplexity.model": T5}, "expected a masked language model"),
        (DATA.labels, {"model.name": "./no/such/folder"}, "model.name: cannot load"),
    ],
)
def test_a_model_that_cannot_do_the_job_is_refused_up_front(labels, overrides, message):
    with pytest.raises(InputError, match=message):
        prepare(spec_of(**overrides), replace(DATA, labels=labels))


def test_each_instruction_is_fine_tuned_from_the_same_base_and_learns():
    data = replace(DATA, splits=DATA.splits | {"test": DATA.splits["train"]})
    training = {"epochs": 5, "learning_rate": 1e-3, "batch_size": 8}
    scorer = Scorer(spec_of(finetune="finalists", training=training), data)
    before, _ = scorer.score(ROUTE, "test", False, False)
    tuned, files = scorer.score(ROUTE, "test", True, True)
    assert tuned.values["accuracy"] > before.values["accuracy"]
    assert scorer.score(ROUTE, "test", True, True)[1]["model.safetensors"] == files["model.safetensors"]
    assert scorer.score(ROUTE, "test", False, False) == (before, {})


@pytest.mark.parametrize("name", [T5, CHAT])
def test_the_gradient_over_sorted_parts_is_that_of_the_plain_batch(models, name, monkeypatch):
    codec, model = models[name].codec, embedded.load(name, torch.float32)
    texts = [("Hi", "yes"), ("A somewhat longer question, is it not?", "it is, very much so"), ("Well then?", "no way")]
    pairs = [(codec.prompt(Request((prompt,), 1)), codec.answer(answer)) for prompt, answer in texts]
    for prompt, answer in pairs:
        ids, labels = (prompt, answer) if codec.seq2seq else (prompt + answer, (-100,) * len(prompt) + answer)
        loss = model(input_ids=torch.tensor([ids]), labels=torch.tensor([labels])).loss
        (loss * len(answer) / sum(len(each) for _, each in pairs)).backward()
    weight = model.get_input_embeddings().weight
    plain = weight.grad.clone()
    model.zero_grad()
    monkeypatch.setitem(memory.BATCH_TOKENS, "cpu", 4 * max(len(prompt + answer) for prompt, answer in pairs))
    accumulate(model, pairs, bf16=False)
    torch.testing.assert_close(weight.grad, plain, atol=1e-3, rtol=1e-3)
