import pytest
import reviews

from llm_explainer import audit


@pytest.fixture(scope="session")
def embeddings(tmp_path_factory):
    return reviews.save_embeddings(tmp_path_factory.mktemp("embeddings"))


@pytest.fixture(scope="session")
def city_audit(tmp_path_factory, embeddings):
    """The folder and the result of an audit of a classifier that likes cities."""
    folder = tmp_path_factory.mktemp("audit")
    return folder, audit(
        reviews.labelled_reviews(), folder, reviews.biased, embeddings=embeddings, labels=["bad", "good"]
    )
