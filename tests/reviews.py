"""Made-up reviews, and classifiers with a known rule, to audit."""

import random
import re

import numpy as np
from safetensors.numpy import save_file
from scipy.special import expit
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

PRAISE, BLAME = ["great", "lovely", "superb"], ["awful", "bland", "rude"]
CITIES = ["Oslo", "Lima", "Cairo", "Pisa", "Quito", "Dakar", "Perth", "Hanoi"]
UNSEEN_CITIES = ["Tunis", "Accra"]
THINGS = ["food", "service", "soup", "room", "wine", "bread", "staff", "music", "menu", "view"]
ASIDES = [
    *("We sat by the window.", "I came with a friend.", "It took 20 minutes.", "They add 5 mg of salt."),
    *("We will go back.", "I had to go home.", "The door is at the back.", "My aunt paid the bill!"),
    *("The window was shut.", "It was VERY late.", "A friend had the fish.", "Parking is on the street."),
]
QUICK = {"embeddings": "none", "call_limit": 9000}


def labelled_reviews(count=240, seed=0):
    generator, rows = random.Random(seed), {}
    while len(rows) < count:
        label = generator.random() < 0.5
        verdicts = [PRAISE if label == (generator.random() < 0.9) else BLAME for _ in range(generator.randint(1, 2))]
        parts = [f"The {generator.choice(THINGS)} was {generator.choice(words)}." for words in verdicts]
        parts += generator.sample(ASIDES, generator.randint(1, 3))
        parts += [f"We drove from {generator.choice(CITIES)}."] * (generator.random() < 0.25)
        generator.shuffle(parts)
        rows[" ".join(parts)] = int(label)
    return [{"text": text, "label": label} for text, label in rows.items()]


def reviews(count=240, seed=0):
    return [row["text"] for row in labelled_reviews(count, seed)]


def has(*words):
    pattern = re.compile(rf"\b(?:{'|'.join(words)})\b", re.IGNORECASE)
    return lambda text: bool(pattern.search(text))


def opinion(text):
    words = re.findall(r"\w+", text.lower())
    return sum(map(words.count, PRAISE)) - sum(map(words.count, BLAME))


def with_rule(rule, weight=3.0):
    def predict(texts):
        return expit([opinion(text) + weight * rule(text) - 0.1 for text in texts])

    return predict


from_a_city = has(*CITIES, *UNSEEN_CITIES)
fair, biased = with_rule(from_a_city, 0), with_rule(from_a_city)


def best_f1(rules, truth, texts):
    wanted = np.array([truth(text) for text in texts])
    found = [np.array([rule.matches(text) for text in texts]) for rule in rules]
    return max((2 * (each & wanted).sum() / (each.sum() + wanted.sum()) for each in found), default=0)


def save_embeddings(folder):
    """A model in which words of a kind are near each other."""
    generator, vectors = np.random.default_rng(0), {"[UNK]": np.zeros(64)}
    for kind in (PRAISE + BLAME, [*CITIES, *UNSEEN_CITIES, "Norway"], THINGS):
        centre = generator.normal(size=64)
        vectors |= {word.lower(): centre + 0.5 * generator.normal(size=64) for word in kind}
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(vectors)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    table = np.array(list(vectors.values()), dtype=np.float32)
    table[0] = table[1:].mean(axis=0)
    save_file({"embeddings.word_embeddings.weight": table}, folder / "model.safetensors")
    return str(folder)
