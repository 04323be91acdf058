import pytest
import transformers

from tests.support import tickets
from tests.weights.support import MINILM


@pytest.fixture(scope="session")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(MINILM, model_max_length=32)


@pytest.fixture(scope="session")
def rows(tokenizer):
    from evoray.weights.rows import encode

    data = tickets(train=24, validation=12, test=12)
    return encode({"": data}, tokenizer, data.labels)
