from dataclasses import replace

import pytest
import torch

from evoray.backends.chat import TOO_LONG, Request
from evoray.engine.specs import read_spec
from evoray.errors import InputError
from evoray.evaluators.prompt.prompter import Prompter
from evoray.methods.instoptima.finetune import answer_losses
from evoray.methods.instoptima.hosting import InstOptimaModels, fetch_models
from evoray.methods.instoptima.objectives import resolve
from evoray.models import embedded
from evoray.prompts.instruction import Instruction
from evoray.runtime import batch_size
from tests.support import CHAT, SMALL_SEARCH, T5, tickets

DATA = tickets(train=8, validation=4, test=4)
ROUTE = Instruction("Route the ticket.")


def spec_of(data=DATA, **overrides):
    return resolve(read_spec(SMALL_SEARCH, {"objectives": ["performance"], "precision": "fp32"} | overrides), data)


def answers(hosted, instruction, rows):
    return hosted.answer("model", instruction, rows, 1024, {})


@pytest.mark.parametrize("definition", ["Route the ticket.", "Route {ticket} and then {ticket} to a team."])
def test_a_long_row_is_shortened_and_counted_while_the_instruction_stays_whole(definition):
    data = replace(DATA, splits=DATA.splits | {"test": [{"ticket": "start " + "word " * 900, "team": "billing"}]})
    scorer, instruction = InstOptimaModels(spec_of(), data), Instruction(definition)
    [prompt], _ = scorer.prompters["model"].prompts(instruction, data.splits["test"])
    text = scorer.prompters["model"].codec.text(prompt)
    assert 480 < len(prompt) <= 512
    assert all(part in text for part in [*definition.split("{ticket}"), "start word"]) and text.endswith("Team:")
    assert answers(scorer, instruction, data.splits["test"])[0].shortened


def test_an_instruction_that_leaves_no_room_is_not_scored():
    answered = answers(InstOptimaModels(spec_of(), DATA), Instruction("word " * 500), DATA.splits["test"])
    assert {reply.failure for reply in answered} == {TOO_LONG}


def test_an_embedded_model_that_is_cut_off_before_its_answer_gets_more_room(models):
    spec = spec_of(**{"model.name": CHAT, "scoring": "generate"})
    wordy, rows = Instruction("Explain in three sentences what the customer wants: {ticket}"), DATA.splits["test"][:1]
    prompter = Prompter(spec, DATA)
    prompter.max_tokens = 5
    [short] = prompter.answer(models[CHAT], wordy, rows, 5)
    [longer] = prompter.answer(models[CHAT], wordy, rows, 256)
    assert short.cut_off and longer.output_tokens > short.output_tokens and longer.text.startswith(short.text)


def test_a_decoder_only_model_keeps_room_for_its_answer():
    prompter = Prompter(spec_of(**{"model.name": CHAT, "model.max_tokens": 8000}), DATA)
    [prompt], shortened = prompter.prompts(ROUTE, [{"ticket": "word " * 300}])
    assert shortened == [True] and len(prompt) <= 8192 - 8000


@pytest.mark.parametrize(
    ("labels", "overrides", "message"),
    [
        (DATA.labels, {"instructions": ["word " * 500]}, r"Instruction 1 needs 5\d\d tokens .* takes 512"),
        (["\u597d", "\u574f"], {}, "cannot tell the labels"),
        (DATA.labels, {"model.name": "FacebookAI/roberta-base"}, "expected a text generation model"),
        (DATA.labels, {"objectives": ["perplexity"], "perplexity.model": T5}, "expected a masked language model"),
        (DATA.labels, {"model.name": "./no/such/folder"}, "model.name: cannot load"),
    ],
)
def test_a_model_that_cannot_do_the_job_is_refused_up_front(labels, overrides, message):
    with pytest.raises(InputError, match=message):
        fetch_models(spec_of(**overrides), replace(DATA, labels=labels))


@pytest.mark.long
def test_each_instruction_is_fine_tuned_from_the_same_base_and_learns():
    training, rows = {"epochs": 5, "learning_rate": 1e-3, "batch_size": 8}, DATA.splits["train"]
    scorer = InstOptimaModels(spec_of(finetune="finalists", training=training), DATA)

    def right(replies):
        return sum(reply.text == row["team"] for reply, row in zip(replies, rows, strict=True))

    before, tuned = answers(scorer, ROUTE, rows), scorer.answer_tuned(ROUTE, rows, "train", True)
    assert right(tuned.replies) > right(before)
    assert (
        scorer.answer_tuned(ROUTE, rows, "train", True).files["model.safetensors"] == tuned.files["model.safetensors"]
    )
    assert answers(scorer, ROUTE, rows) == before


@pytest.mark.long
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
    monkeypatch.setitem(batch_size.BATCH_TOKENS, "cpu", 4 * max(len(prompt + answer) for prompt, answer in pairs))
    for loss in answer_losses(model, pairs, bf16=False):
        loss.backward()
    torch.testing.assert_close(weight.grad, plain, atol=1e-3, rtol=1e-3)
