import finetune
import pandas as pd
import pytest
import tiny

from llm_explainer import explain


def test_a_classifier_learns_a_labelled_file_and_can_be_explained(saved, tmp_path):
    rows = [
        {"text": f"{a} {word} {b}", "label": word} for word in ("good", "bad") for a in tiny.WORDS[:4] for b in "xyz"
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "train.csv.gz", index=False)
    settings = ["--base", saved(initializer_range=0.05), "--epochs", "60", "--learning-rate", "0.01"]
    finetune.main([str(tmp_path / "train.csv.gz"), str(tmp_path / "model"), *settings])
    for word in ("good", "bad"):
        result = explain(f"the {word} x", tmp_path / "model", "occlusion")
        assert (result.target, max(result.units, key=lambda unit: unit.score).text) == (word, word)


def test_a_folder_that_holds_something_is_never_written_over(saved, tmp_path, capsys):
    (tmp_path / "train.csv").write_text("text,label\ngood,1\nbad,0\n")
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text("mine")
    with pytest.raises(SystemExit):
        finetune.main([str(tmp_path / "train.csv"), str(tmp_path / "model"), "--base", saved()])
    assert ((tmp_path / "model/config.json").read_text(), "is not empty" in capsys.readouterr().err) == ("mine", True)
