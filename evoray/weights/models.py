"""Loading an encoder as a classifier, and saving it as an ordinary transformers model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from transformers import PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from evoray.errors import InputError
from evoray.models import hub
from evoray.weights import pooling

Files = Mapping[str, bytes]
"""The files of a model's folder, by name."""
PAPER_VOCABULARY = "google-bert/bert-base-uncased"
PAPER_LENGTH = 128


def paper_config() -> transformers.BertConfig:
    """The encoder of the EGA paper (appendix A.5)."""
    sizes = {"hidden_size": 256, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 512}
    inputs = {"max_position_embeddings": PAPER_LENGTH, "type_vocab_size": 1}
    return transformers.BertConfig(**sizes, **inputs, hidden_act="relu", layer_norm_eps=1e-5)


def is_paper_encoder(config: PretrainedConfig) -> bool:
    sizes = ("model_type", "hidden_size", "num_hidden_layers", "intermediate_size")
    return all(getattr(config, key, None) == getattr(paper_config(), key) for key in sizes)


def read_config(name: str | None, setting: str) -> PretrainedConfig:
    """Read an encoder's configuration. No name stands for the paper's encoder."""
    hub.silence()
    config = hub.read_config(name, setting, hint="") if name else paper_config()
    if config.is_encoder_decoder or type(config) not in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
        raise InputError(f"{setting}: expected a text encoder such as BERT, but {name!r} is a {config.model_type}.")
    return config


def has_tokenizer(name: str | None) -> bool:
    """Whether a checkpoint was saved with a tokenizer. For one without, transformers would make up an empty one."""
    return not (name and Path(name).is_dir()) or any(Path(name).glob("tokenizer*"))


def read_tokenizer(name: str | None, setting: str) -> PreTrainedTokenizerBase:
    # The paper's encoder has one token type, so it must not be told which of a pair a token belongs to.
    inputs = {} if name else {"model_input_names": ["input_ids", "attention_mask"], "model_max_length": PAPER_LENGTH}
    with hub.explained(name or PAPER_VOCABULARY, setting):
        return transformers.AutoTokenizer.from_pretrained(
            name or PAPER_VOCABULARY, trust_remote_code=False, padding_side="right", **inputs
        )


def own_labels(config: PretrainedConfig) -> list[str] | None:
    """A classifier's labels in the order of its outputs, and None for an encoder that has no head."""
    if any(kind.endswith("ForSequenceClassification") for kind in config.architectures or ()):
        return [str(config.id2label[index]) for index in range(config.num_labels)]
    return None


def load(name: str | None, labels: Sequence[str] = (), mean: bool = True, seed: int = 0) -> PreTrainedModel:
    """In fp32. A head that the checkpoint lacks is drawn from `seed`, and with `mean` on a BERT it reads the mean."""
    config = read_config(name, "model.name")
    if labels:
        config.id2label, config.label2id = dict(enumerate(labels)), {label: i for i, label in enumerate(labels)}
    torch.manual_seed(seed)
    new_head = own_labels(config) is None
    if name is None:
        return (pooling.MeanPooled if mean else transformers.BertForSequenceClassification)(config).eval()
    pooled = new_head and mean and pooling.fits(config)
    loader = pooling.MeanPooled if pooled else transformers.AutoModelForSequenceClassification
    model, report = hub.pretrained(
        loader, name, config=config, dtype=torch.float32, ignore_mismatched_sizes=True, output_loading_info=True
    )
    for key in sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]):
        if not new_head or (key.startswith(f"{model.base_model_prefix}.") and ".pooler." not in key):
            raise InputError(f"{name} has no tensor {key} of the shape that its config.json asks for.")
    return pooling.unfold(model) if getattr(config, pooling.FOLDED, None) else model


def with_new_head(name: str | None, labels: Sequence[str], mean: bool, seed: int) -> PreTrainedModel:
    """A classifier's encoder under a head for other labels."""
    with TemporaryDirectory() as folder:
        load(name).base_model.save_pretrained(folder)
        return load(folder, labels, mean, seed)


def pack(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None = None) -> Files:
    with TemporaryDirectory() as folder:
        (pooling.fold(model) if isinstance(model, pooling.MeanPooled) else model).save_pretrained(folder)
        if tokenizer is not None:
            tokenizer.save_pretrained(folder)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}
