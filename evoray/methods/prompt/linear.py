"""The plain classifier that a prompt is shown beside."""

from evoray.data.cells import text_of
from evoray.data.dataset import Dataset
from evoray.data.scripts import spaced

TF_IDF = "tf-idf"
MOST_WEIGHTS = 200_000
"""With many labels, fewer terms keep the fit to about a second."""


def linear_marks(data: Dataset) -> list[bool]:
    """Whether TF-IDF and logistic regression, fitted on the training rows, get each test row right."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    train, test = data.splits["train"], data.splits["test"]
    if len(set(truths := [row[data.target] for row in train])) < 2:
        return []
    terms = TfidfVectorizer(
        token_pattern=r"\w+|\S", ngram_range=(1, 2), sublinear_tf=True, max_features=MOST_WEIGHTS // len(data.labels)
    )
    model = make_pipeline(terms, LogisticRegression(C=10, max_iter=1000))
    model.fit([spaced(text_of(row, data.inputs)) for row in train], truths)
    answers = model.predict([spaced(text_of(row, data.inputs)) for row in test]).tolist()
    return [answer == row[data.target] for answer, row in zip(answers, test, strict=True)]
