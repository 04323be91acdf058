"""A founder of a merge comes out of it as it went in, or is refused by name."""

import copy
import json
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import peft
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from evoray import InputError
from evoray.engine.lifecycle import resolve
from evoray.engine.specs import read_spec
from evoray.evaluators.language_model.export import files_of
from evoray.evaluators.weight_store import FOUNDERS, layers_of
from evoray.methods.adapter import definition
from evoray.report.progress import Progress
from evoray.storage.files import write_files
from evoray.weights.problem import Checkpoint, Merge
from tests.support import TEAMS, context_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
WORDS = ["<unk>", "</s>", "<end>", "<user>", "<bot>", "\n", *TEAMS, *"abcdefghij"]
CHAT = "{% for m in messages %}<user> {{ m.content }} <end> {% endfor %}{% if add_generation_prompt %}<bot> {% endif %}"
TOKENS = torch.arange(3, 20)[None]
SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
FAR = {"rope_parameters": {"rope_type": "default", "rope_theta": 5e5}}


def tokenizer(words=WORDS, **settings):
    core = Tokenizer(models.WordLevel({word: place for place, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Split(" ", "removed")
    specials = {"unk_token": "<unk>", "eos_token": "</s>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **specials | settings)


def llama(**changes):
    torch.manual_seed(0)
    usual = {"vocab_size": len(WORDS), "tie_word_embeddings": True, "initializer_range": 0.2, "eos_token_id": 1}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES | usual | changes))


def trained(model, name):
    torch.manual_seed(len(name) + ord(name[0]))
    for tensor in (each for each in model.parameters() if each.requires_grad):
        tensor.data += 0.05 * torch.randn_like(tensor)
    model.save_pretrained(name)
    return model.eval()


def whole(reading=None, **changes):
    def make(name):
        if reading:
            tokenizer(**reading).save_pretrained(name)
        return trained(llama(**changes), name)

    return make


def lora(reading=None, base="base", **settings):
    def make(name):
        model = transformers.AutoModelForCausalLM.from_pretrained("base")
        if reading:
            (own := tokenizer(**reading)).save_pretrained(name)
            model.resize_token_embeddings(len(own), mean_resizing=False)
        usual = {"r": 2, "lora_alpha": 6, "target_modules": ["q_proj", "down_proj"], "task_type": "CAUSAL_LM"}
        made = trained(peft.get_peft_model(model, peft.LoraConfig(**usual | copy.deepcopy(settings))), name)
        config = Path(name, "adapter_config.json")
        config.write_text(json.dumps(json.loads(config.read_text()) | {"base_model_name_or_path": base}))
        return made

    return make


@pytest.fixture(autouse=True)
def _base(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    llama().save_pretrained("base"), tokenizer().save_pretrained("base")


def hosted(base="base"):
    """What an actor hosts for the founders `one` and `two`, and the layout. The run's folder is `run`."""
    settings = {"data.path": "recipe:tickets", "founders": ["one", "two"], "model.name": base, "precision": "fp32"}
    spec, sets = resolve(read_spec("weights", settings), Progress(quiet=True))
    context = replace(context_of(spec, sets), path=Path("run"))
    return definition.host(context).build(), context.journal.fact(FOUNDERS)


def alone(layout, place):
    keys = [Checkpoint(**each).key for each in layout["checkpoints"]]
    merge = Merge(keys, keys, [[float(each == place)] * 2 for each in range(2)], [1, 1])
    return SimpleNamespace(id="alone", path=None, genome=asdict(merge), validation={}, test={})


def exported(layout, place):
    write_files(folder := Path(f"export-{place}"), files_of(Path("run"), alone(layout, place), whole=False))
    model = transformers.AutoModelForCausalLM.from_pretrained("base" if layout["rank"] else folder)
    return peft.PeftModel.from_pretrained(model, folder) if layout["rank"] else model


MORE = {"words": [*WORDS, "k", "l"]}
MERGEABLE = {
    "another rope_theta": (whole(**FAR), whole(**FAR), 0),
    "another norm": (whole(rms_norm_eps=0.1), whole(rms_norm_eps=0.1, use_cache=False, attention_dropout=0.1), 0),
    "one untied head": (whole(), whole(tie_word_embeddings=False), 0),
    "more tokens": (whole(MORE, vocab_size=22), whole(MORE, vocab_size=22), 0),
    "pissa and olora": (lora(init_lora_weights="pissa"), lora(init_lora_weights="olora"), 8),
    "patterns": (lora(alpha_pattern={"q_proj": 1}), lora(use_rslora=True, rank_pattern={"q_proj": 3}), 5),
    "a padding token": (lora({"pad_token": "</s>"}), lora(), 4),
    "dora": (lora(use_dora=True), lora(), 0),
    "a trained head": (lora(modules_to_save=["lm_head"]), lora(init_lora_weights="pissa"), 0),
    "adapters with more tokens": (lora(MORE), lora(MORE), 0),
    "an adapter and a model": (lora(), whole(), 0),
}


@pytest.mark.parametrize(("one", "two", "rank"), MERGEABLE.values(), ids=MERGEABLE)
@torch.no_grad()
def test_each_founder_alone_has_its_own_logits_in_an_actor_and_in_its_export(one, two, rank):
    founders = one("one"), two("two")
    host, layout = hosted()
    assert layout["rank"] == rank
    for place, founder in enumerate(founders):
        host.model.become(layers_of(Path("run"), alone(layout, place), rank))
        for model in (host.model.model, exported(layout, place)):
            assert torch.allclose(model(TOKENS).logits, founder(TOKENS).logits, atol=1e-4)


@pytest.mark.parametrize("kind", [whole, lora])
def test_a_merge_is_asked_and_exported_with_the_founders_chat_template_and_ends_on_their_tokens(kind):
    kind({"chat_template": CHAT, "eos_token": "<end>"})("one")
    kind({"chat_template": f"{{# The same. #}}{CHAT}", "eos_token": "<bot>"})("two")
    host, layout = hosted()
    assert host.model.codec.chat and host.model.codec.end == WORDS.index("<end>")
    assert exported(layout, 1).generation_config.eos_token_id == [1, 2, 4]
    kept = transformers.AutoTokenizer.from_pretrained("export-1")
    assert (kept.chat_template, kept.eos_token) == (CHAT, "<end>")


UNSOUND = {
    "rope_parameters.rope_theta is 10000.0 in the first and 500000.0": (whole(), whole(**FAR)),
    "hidden_act is silu in the first and gelu": (lora(), whole(hidden_act="gelu")),
    "their chat templates differ": (whole(), whole({"chat_template": CHAT})),
    "their vocabularies differ": (whole(), whole(MORE, vocab_size=22)),
    r"embed_tokens.weight is \(20, 16\) in the first and \(24, 16\)": (whole(), whole(vocab_size=24)),
    "that change cannot be repeated": (lora(), lora(init_lora_weights="pissa_niter_2")),
    "cannot be added into its base's weights": (lora(), lora(lora_bias=True)),
    "cannot be added into its base": (lora(), lora(alora_invocation_tokens=[5])),
    "repeats layers of its base": (lora(), lora(layer_replication=[(0, 2), (1, 2)])),
}


@pytest.mark.parametrize(("reason", "founders"), UNSOUND.items(), ids=UNSOUND)
def test_a_founder_that_no_merge_can_stand_for_is_refused_by_name(reason, founders):
    founders[0]("one"), founders[1]("two")
    with pytest.raises(InputError, match=f"founders: .*two .*{reason}"):
        hosted()


def test_adapters_of_two_bases_are_refused_unless_the_base_is_given():
    lora()("one"), lora(base="elsewhere/base")("two")
    with pytest.raises(InputError, match=r"two do not fit together: .* of base, and the second of elsewhere/base"):
        hosted(base=None)
    assert hosted()[1]["rank"] == 4


def test_the_origin_of_a_token_that_the_base_lacks_is_the_founders_mean():
    founders = [whole(MORE, vocab_size=22)(name).lm_head.weight.detach() for name in ("one", "two")]
    nothing = alone(hosted()[1], place=None)
    origin = next(iter(layers_of(Path("run"), nothing)))["model.embed_tokens.weight"]
    assert torch.allclose(origin, torch.cat([llama().lm_head.weight, (founders[0] + founders[1])[20:] / 2]))
