"""The models that write and judge a prompt's texts. Each actor hosts one `Critic`."""

from collections.abc import Mapping, Sequence

import torch
import transformers

from evoray.errors import InputError
from evoray.llm import hub
from evoray.llm.chat import Reply, Request
from evoray.llm.embedded import EmbeddedModel
from evoray.llm.memory import batch_tokens
from evoray.llm.places import located
from evoray.llm.tokens import as_plain_text, batches
from evoray.prompts.mopo.problem import columns_for
from evoray.spec.mopo import MopoSpec

GUESSES = 20
LONGEST = 512


class TextClassifier:
    """In fp32, where a probability of four decimals does not depend on the other texts of its batch."""

    def __init__(self, spec: MopoSpec, name: str, source: str) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(source, dtype=torch.float32)
        self.model, self.columns = model.to(hub.device()).eval(), columns_for(spec, name, _labels(model.config))
        self.independent = model.config.problem_type == "multi_label_classification" or model.config.num_labels == 1

    @torch.inference_mode()
    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """For each text, the probability of its condition."""
        texts = [as_plain_text(text, self.tokenizer) for text, _ in pairs]
        rows = self.tokenizer(texts, truncation=True, max_length=min(self.tokenizer.model_max_length, LONGEST))
        results = [0.0] * len(pairs)
        for batch in batches(list(map(len, rows.input_ids)), batch_tokens(self.model.device.type)):
            inputs = self.tokenizer.pad({key: [rows[key][row] for row in batch] for key in rows}, return_tensors="pt")
            logits = self.model(**inputs.to(self.model.device)).logits.cpu()
            for row, chances in zip(batch, logits.sigmoid() if self.independent else logits.softmax(-1), strict=True):
                results[row] = round(chances[self.columns[pairs[row][1]]].sum().clamp(max=1).item(), 4)
        return results


class Critic:
    def __init__(self, spec: MopoSpec, sources: Mapping[str, str]) -> None:
        """`sources` has the model of each classifier."""
        hub.silence()
        self.writers = {name: EmbeddedModel(name, spec.precision, few_rows=True) for name in _writers(spec)}
        self.classifiers = {name: TextClassifier(spec, name, located(source)) for name, source in sources.items()}
        if "word" in spec.variation:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(source := located(spec.word_model))
            model = transformers.AutoModelForMaskedLM.from_pretrained(source, dtype=hub.dtype(spec.precision))
            self.masked = model.to(hub.device()).eval()

    def complete(self, name: str, requests: Sequence[Request]) -> list[Reply]:
        return self.writers[name].complete(requests)

    def classify(self, pairs: Sequence[tuple[str, str]]) -> list[dict[str, float]]:
        by_classifier = (classifier(pairs) for classifier in self.classifiers.values())
        return [dict(zip(self.classifiers, row, strict=True)) for row in zip(*by_classifier, strict=True)]

    @torch.inference_mode()
    def fill(self, before: str, after: str) -> list[str]:
        """The likeliest tokens between two texts, the best first."""
        tokenizer = self.tokenizer
        ids = tokenizer.encode(tokenizer.mask_token.join(as_plain_text(text, tokenizer) for text in (before, after)))
        if len(ids) > min(tokenizer.model_max_length, LONGEST):
            return []
        logits = self.masked(input_ids=torch.tensor([ids], device=self.masked.device)).logits
        best = logits[0, ids.index(tokenizer.mask_token_id)].topk(GUESSES).indices
        return [tokenizer.decode([token]).strip() for token in best.tolist()]


def prepare(spec: MopoSpec) -> None:
    """Fetch and check a `Critic`'s models, apart from classifiers that are trained."""
    for name, each in spec.classifiers.items():
        if not each.data:
            fetch_classifier(spec, name, each.model)
    for name, key in _writers(spec).items():
        hub.fetch(name, key)
    if "word" in spec.variation:
        hub.fetch(spec.word_model, "word_model", masked=True)


def fetch_classifier(spec: MopoSpec, name: str, source: str) -> None:
    hub.silence()
    setting, cure = f"classifiers.{name}", f" For a data set of the hub, write classifiers.{name}.data=ID."
    with hub.explained(source, setting, cure):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    if not any(kind.endswith("ForSequenceClassification") for kind in config.architectures or ()):
        raise InputError(f"{setting}: {source!r} is no text classifier. To train one from it, add {setting}.data=...")
    columns_for(spec, name, _labels(config))
    hub.download(source, setting)


def _labels(config: transformers.PretrainedConfig) -> list[str]:
    return [str(config.id2label[index]) for index in range(config.num_labels)]


def _writers(spec: MopoSpec) -> dict[str, str]:
    """The embedded generator and judge, which may be one model, and the keys that name them."""
    roles = spec.roles().items()
    return {model.name: f"{role}.name" for role, model in roles if role != "operator" and model.embedded}
