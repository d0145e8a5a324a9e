"""Tiny models that the tests build and save themselves."""

import json
import math
import random
import string

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

WORDS = ["the", "plot", "is", "was", "good", "bad", "but", "and", "film", "acting", "un", "blind", "trial", "mask"]
TEXT = "the plot was bad but the acting is good and good"
MARKUP = "</script><img src=x onerror=alert(1)>"
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
SIZE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.4}
LIMIT = 96
FAMILIES = ["bert", "distilbert", "roberta", "xlm-roberta", "bart", "gpt2"]
MARKERS = ["<|user|>", "[E1]", "[/E1]"]
# Whose tokenizer a family borrows, if not BERT's.
_BORROWS = dict.fromkeys(("t5", "longformer", "modernbert", "ibert"), "roberta") | {"llama": "gpt2"}


def word_piece():
    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "##blind", "##ed", *letters, *string.punctuation]
    return {piece: number for number, piece in enumerate(pieces + [f"##{letter}" for letter in letters])}


def byte_pairs(specials):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=specials, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([TEXT, " ".join(WORDS), 'wait... "so."'], trainer)
    return tokenizer


def with_markers(tokenizer):
    tokenizer.add_tokens(MARKERS[:1], special_tokens=True)
    tokenizer.add_tokens(MARKERS[1:])
    return tokenizer


def tokenizer_for(family):
    family = _BORROWS.get(family, family if family in FAMILIES else "bert")
    if family in ("bert", "distilbert"):
        return (hf.BertTokenizer if family == "bert" else hf.DistilBertTokenizer)(vocab=word_piece())
    if family == "xlm-roberta":
        pieces = [*(f"▁{word}" for word in WORDS), "▁", *string.ascii_letters, *string.digits, *string.punctuation]
        return hf.XLMRobertaTokenizer(vocab=[(piece, 0.0) for piece in SPECIALS] + [(p, -3.0) for p in pieces])
    trained = json.loads(byte_pairs(["<|endoftext|>"] if family == "gpt2" else SPECIALS).to_str())["model"]
    kind = hf.GPT2Tokenizer if family == "gpt2" else hf.RobertaTokenizer
    return kind(vocab=trained["vocab"], merges=[tuple(merge) for merge in trained["merges"]])


# What a family needs besides SIZE to be tiny.
_SHAPES = {
    "distilbert": {"hidden_dim": 32},
    "gpt2": {"bos_token_id": 0, "eos_token_id": 0},
    "bart": {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    | {"init_std": 0.4},
    "t5": {"d_kv": 8, "d_ff": 32, "num_decoder_layers": 1, "eos_token_id": 2, "decoder_start_token_id": 1},
    "xlnet": {"d_inner": 32, "d_head": 8},
    "big_bird": {"intermediate_size": 32, "block_size": 4, "num_random_blocks": 1},
    "longformer": {"intermediate_size": 32, "attention_window": 8},
    "modernbert": {"intermediate_size": 32, "pad_token_id": 1, "local_attention": 8},
}


def classifier_and_tokenizer(family="bert", kind=None, tokenizer=None, markers=False, **settings):
    """`kind` is a model class of the caller's own."""
    tokenizer = tokenizer or tokenizer_for(family)
    tokenizer = with_markers(tokenizer) if markers else tokenizer
    shape = _SHAPES.get(family, {"intermediate_size": 32})
    if family != "xlnet":
        shape = shape | {"max_position_embeddings": LIMIT + 2 * family.endswith(("roberta", "longformer", "ibert"))}
    config = hf.AutoConfig.for_model(family, vocab_size=len(tokenizer), **SIZE | shape | settings)
    torch.manual_seed(0)
    return (kind or hf.AutoModelForSequenceClassification.from_config)(config).eval(), tokenizer


def save_classifier(folder, family="bert", **settings):
    for part in classifier_and_tokenizer(family, **settings):
        part.save_pretrained(folder)
    return str(folder)


@torch.no_grad()
def save_planted(folder):
    """A BERT whose logit rises with each "good", falls with each "bad", and ignores all else."""
    vocabulary = word_piece()
    config = hf.BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=4,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=4,
        max_position_embeddings=LIMIT,
        id2label={0: "poor", 1: "fine"},
    )
    model = hf.BertForSequenceClassification(config)
    for name, weights in model.named_parameters():
        weights.fill_(1 if name.endswith("LayerNorm.weight") else 0)
    table = model.bert.embeddings.word_embeddings.weight
    table[:, :2] = torch.tensor([1.0, -1.0])
    table[vocabulary["good"], 2:] = torch.tensor([1.0, -1.0])
    table[vocabulary["bad"], 2:] = torch.tensor([-1.0, 1.0])
    attention = model.bert.encoder.layer[0].attention
    for layer in (attention.self.value, attention.output.dense, model.bert.pooler.dense):
        layer.weight.copy_(torch.eye(4))
    model.classifier.weight[1, 2] = 30
    model.save_pretrained(folder)
    tokenizer_for("bert").save_pretrained(folder)
    return str(folder)


def save_llm(folder, context=32_768):
    """Random weights: whatever is valid in its replies comes from the constraints."""
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=byte_pairs(["<|start|>", "<|end|>"]), eos_token="<|end|>")
    tokenizer.chat_template = (
        "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}<|start|>assistant\n"
    )
    config = hf.LlamaConfig(vocab_size=len(tokenizer), intermediate_size=32, max_position_embeddings=context, **SIZE)
    torch.manual_seed(0)
    hf.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"embedded:{folder}"


def sentiment(texts):
    """The plain-function twin of the planted BERT: log-odds of 2 for each "good" and -1.5 for each "bad"."""
    odds = [math.exp(2 * text.split().count("good") - 1.5 * text.split().count("bad")) for text in texts]
    return [[1 / (1 + odd), odd / (1 + odd)] for odd in odds]


def reviews(count):
    """Texts of ten words, labelled as the planted words say, except for every fourth."""
    generator, rows = random.Random(0), []
    for number in range(count):
        signed = ["good"] * generator.choice([1, 3]) + ["bad"] * 2
        words = signed + generator.choices(["the", "plot", "film", "was", "and"], k=10 - len(signed))
        label = (len(signed) == 5) != (number % 4 == 0)
        rows.append({"id": number, "text": " ".join(generator.sample(words, 10)), "label": label})
    return rows
