"""Records the committed cassettes with the default classifier and the embedded LLM, which really run."""

from pathlib import Path

from llm_explainer import explain_each

TEXTS = {
    "grounded": "The plot is thin, but the acting is wonderful.",
    "paper-token": "The plot is thin, but the acting is wonderful.",
    "paper-index": "A clever idea, ruined by a dull script.",
}

if __name__ == "__main__":
    for scheme, text in TEXTS.items():
        cassette = Path(__file__).parent.parent / "cassettes" / f"{scheme}.json"
        explain_each(text, methods=[scheme, "shap", "ig"], record=cassette, cache=False)
        print(f"Recorded {cassette}")
