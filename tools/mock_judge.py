"""A behaviour for the mock server: an LLM that answers a prompt by arithmetic on its words, with log-probabilities.

It reads the text after "Text:". A line such as 'Say no to "parking".' in the prompt makes that word count against yes.
"""

import math
import random
import re
import threading

from mock_openai import MockOpenAI, completion

WEIGHTS = {"good": 2, "bad": -1.5, "randomised": 2, "randomized": 2, "randomly": 1.5, "placebo": 1, "cohort": -1.5}
RULE = 8  # in log-odds
FORM = "Answer yes or no."


def yes_odds(prompt, text):
    words = re.findall(r"[a-z]+", text.lower())
    rules = set(re.findall(r'Say (yes|no) to "(\w+)"', prompt))
    ruled = sum(RULE * (1 if answer == "yes" else -1) for answer, word in rules if word in words)
    return max(-30, min(30, sum(WEIGHTS.get(word, 0) for word in words) + ruled - 0.2))


def with_logprobs(*steps):
    """Each step maps tokens to their probabilities, and its first is the one that is written."""
    listed = [[{"token": token, "logprob": math.log(p) if p else -9999} for token, p in step.items()] for step in steps]
    response = completion("".join(next(iter(step)) for step in steps))
    response.body["choices"][0]["logprobs"] = {"content": [each[0] | {"top_logprobs": each} for each in listed]}
    return response


class Judge:
    """`noise` is in log-odds. The share `dropped` of its replies is billed and never arrives."""

    def __init__(self, noise=0.0, dropped=0.0, refused_word=None, gives_logprobs=True):
        self.noise, self.dropped, self.refused_word, self.gives_logprobs = noise, dropped, refused_word, gives_logprobs
        self.calls, self._generator, self._lock = 0, random.Random(0), threading.Lock()

    def __call__(self, body):
        prompt, _, text = "\n".join(message["content"] for message in body["messages"]).partition("Text:")
        with self._lock:
            self.calls += 1
            noise, is_dropped = self._generator.gauss(0, self.noise), self._generator.random() < self.dropped
        response = self._answer(prompt, text, noise)
        if not (self.gives_logprobs and body.get("logprobs")):
            response.body["choices"][0].pop("logprobs", None)
        response.hang_up = is_dropped
        return response

    def _answer(self, prompt, text, noise):
        if self.refused_word and self.refused_word in text:
            return completion(refusal="I cannot help with that.")
        if FORM not in prompt:
            return with_logprobs({"Well": 0.7, "It": 0.3}, {", it depends.": 1})
        yes = 1 / (1 + math.exp(-yes_odds(prompt, text) - noise))
        no = 1 / (1 + math.exp(yes_odds(prompt, text) + noise))
        chances = {"Yes": 0.6 * yes, " yes": 0.3 * yes, "No": 0.7 * no, "no": 0.2 * no}
        first = "Yes" if yes > no else "No"
        return with_logprobs({first: chances[first]} | chances | {"Maybe": 0.1})


if __name__ == "__main__":
    with MockOpenAI(keep_requests=False) as server:
        server.behaviour = Judge()
        print(server.url, flush=True)
        threading.Event().wait()
