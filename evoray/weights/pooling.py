"""A BERT whose head reads the mean of its tokens, and its form as a stock BertForSequenceClassification.

transformers has no such class, and a saved model should load without evoray. So saving adds one layer that does the
pooling: with queries and keys of zero its attention is the mean of the tokens, and its values are the head.
The constants are powers of two, so that `unfold` restores every bit, and small enough for fp16.
"""

import copy
import math

import torch
import transformers
from torch import Tensor, nn
from transformers.modeling_outputs import SequenceClassifierOutput

FOLDED = "mean_pooling_layer"
"""The config's mark of a saved `MeanPooled`."""
QUIET = 2.0**-10
"""Scales the last real layer's output, so that the added layer's residual path adds nothing to the logits."""
LOUD = 2.0**7
"""Scales the added layer's output for the same reason, and the pooler's input down to where tanh is linear."""
ANCHOR = 2.0**7
"""Two coordinates of this size fix the variance that LayerNorm divides by, which makes it linear for the logits."""
SLIGHT = 2.0**-4
"""Scales the logits within the added layer, so that many large ones do not add to that variance."""


class MeanPooled(transformers.BertPreTrainedModel):
    """Two labels share one output unit, as in the EGA paper."""

    def __init__(self, config: transformers.BertConfig) -> None:
        super().__init__(config)
        self.bert = transformers.BertModel(config, add_pooling_layer=False)
        self.classifier = nn.Linear(config.hidden_size, 1 if config.num_labels == 2 else config.num_labels)
        self.post_init()

    def forward(self, attention_mask: Tensor, **inputs: Tensor) -> SequenceClassifierOutput:
        tokens = self.bert(attention_mask=attention_mask, **inputs).last_hidden_state
        return SequenceClassifierOutput(logits=self.head(tokens, attention_mask))

    def head(self, tokens: Tensor, mask: Tensor) -> Tensor:
        logits = self.classifier((tokens * mask.unsqueeze(-1)).sum(dim=1) / mask.sum(dim=1, keepdim=True))
        return nn.functional.pad(logits, (self.config.num_labels - logits.shape[1], 0))


def fits(config: transformers.PretrainedConfig) -> bool:
    return config.model_type == "bert" and config.num_labels + 2 <= config.hidden_size


@torch.no_grad()
def fold(model: MeanPooled) -> transformers.BertForSequenceClassification:
    config = copy.deepcopy(model.config)
    config.update({"num_hidden_layers": config.num_hidden_layers + 1, FOLDED: True})
    stock = transformers.BertForSequenceClassification(config).eval()
    *_, last, added = stock.bert.encoder.layer
    for module in (added, stock.bert.pooler, stock.classifier):
        for name, tensor in module.named_parameters():
            tensor.fill_(name.endswith("LayerNorm.weight"))
    stock.bert.load_state_dict(model.bert.state_dict(), strict=False)
    for tensor in last.output.LayerNorm.parameters():
        tensor *= QUIET
    value, output, labels = added.attention.self.value, added.attention.output.dense, config.num_labels
    units = slice(labels - model.classifier.out_features, labels)
    value.weight[units], value.bias[units] = model.classifier.weight * (SLIGHT / QUIET), model.classifier.bias * SLIGHT
    value.bias[-2:] = torch.tensor([ANCHOR, -ANCHOR])
    output.weight.fill_diagonal_(LOUD)
    stock.bert.pooler.dense.weight.fill_diagonal_(1 / (LOUD * SLIGHT))
    stock.classifier.weight.fill_diagonal_(LOUD * ANCHOR * math.sqrt(2 / config.hidden_size))
    return stock


@torch.no_grad()
def unfold(stock: transformers.BertForSequenceClassification) -> MeanPooled:
    config = copy.deepcopy(stock.config)
    config.num_hidden_layers -= 1
    delattr(config, FOLDED)
    model = MeanPooled(config).eval()
    model.bert.load_state_dict(stock.bert.state_dict(), strict=False)
    for tensor in model.bert.encoder.layer[-1].output.LayerNorm.parameters():
        tensor /= QUIET
    value = stock.bert.encoder.layer[-1].attention.self.value
    units = slice(config.num_labels - model.classifier.out_features, config.num_labels)
    head = {"weight": value.weight[units] * (QUIET / SLIGHT), "bias": value.bias[units] / SLIGHT}
    model.classifier.load_state_dict(head)
    return model
