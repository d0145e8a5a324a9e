from collections import Counter

from llm_explainer import run

ROWS = [{"id": n, "text": f"{n % 80} of {n}", "set": "ab"[n // 80 % 2]} for n in range(640)]


def first_number(texts):
    """Never above 0.8, so the last two bins are empty."""
    return [(int(text.split()[0]) % 80 + 0.5) / 100 if text[:1].isdigit() else 0.5 for text in texts]


def draw(out, rows=ROWS, model=first_number, **options):
    return run(rows, out, model, ["random"], score=False, **options)


def ids(done):
    return {name for name, _ in done.results()}


def test_the_sample_is_even_over_bins_and_groups_and_says_which_ran_short(tmp_path):
    done = draw(tmp_path, sample=40, group_column="set")
    frame = done.to_dataframe()
    assert Counter(zip(frame["group"], (frame["probability"] * 10).astype(int), strict=True)) == {
        (group, number): 2 for group in "ab" for number in range(8)
    }
    assert "Sampled 32 of the 40" in done.input.notes[0]
    assert "0.8-0.9 in a has 0 of 2; 0.9-1.0 in a has 0 of 2; 0.8-0.9 in b" in done.input.notes[1]


def test_it_depends_on_the_seed_and_not_on_the_files_order(tmp_path):
    first = ids(draw(tmp_path / "a", sample=20))
    assert ids(draw(tmp_path / "b", ROWS[::-1], sample=20)) == first
    assert ids(draw(tmp_path / "c", sample=20, seed=1)) != first
    assert ids(draw(tmp_path / "d", sample=30)) > first


def test_resuming_does_not_classify_the_file_again(tmp_path):
    draw(tmp_path, sample=20)
    calls = []
    assert draw(tmp_path, model=lambda texts: calls.append(1) or first_number(texts), sample=20).worked_on == 0
    assert len(calls) < 100
