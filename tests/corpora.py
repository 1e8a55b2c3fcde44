"""Texts for the tests: Hypothesis strategies, and a seeded corpus with Zipfian words."""

import numpy as np
from hypothesis import strategies as st

WORDS = ["a", "b", "c", "ab", "abc", "it's", "é", "<unk>"]

sentence = st.lists(st.sampled_from(WORDS), min_size=1, max_size=7)
# Gives one context enough followers for its sums to be stored, and to be dropped again.
fan = st.integers(13, 19).map(lambda size: [["a", "b", f"w{at}"] for at in range(size)])
corpus = st.one_of(
    st.lists(sentence, min_size=1, max_size=10),
    st.tuples(st.lists(sentence, max_size=4), fan).map(lambda both: both[0] + both[1]),
)
context = st.tuples(st.booleans(), st.lists(st.sampled_from([*WORDS, "zebu"]), max_size=4)).map(
    lambda both: ["<s>"] * both[0] + both[1]
)


def text_of(sentences):
    return "".join(" ".join(tokens) + "\n" for tokens in sentences)


def zipfian(sentences, words=600, seed=0):
    """Each word leans on the one before it, so that longer contexts tell something."""
    random = np.random.default_rng(seed)
    names = [f"{'abcde'[rank % 5]}{rank}" for rank in range(words)]
    weights = 1 / np.arange(1, words + 1) ** 1.2
    text = []
    for length in random.integers(1, 12, sentences):
        ranks = random.choice(words, length, p=weights / weights.sum())
        for at in np.flatnonzero(random.random(length - 1) < 0.4):
            ranks[at + 1] = (ranks[at] * 7 + ranks[at + 1] % 3) % words
        text.append([names[rank] for rank in ranks])
    return text
