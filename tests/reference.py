"""The models of docs/models.md in plain dictionaries: slow, obvious, and the judge of the rest."""

import math
from collections import Counter, defaultdict
from functools import cache

SMOOTHINGS = [
    "mle",
    "add-k",
    "interpolation",
    "witten-bell",
    "absolute",
    "katz",
    "stupid-backoff",
    "kneser-ney",
]
NORMALISED = [name for name in SMOOTHINGS if name not in ("mle", "stupid-backoff")]
RECURSIVE = [name for name in SMOOTHINGS if name not in ("mle", "add-k")]


class Reference:
    def __init__(self, sentences, order):
        self.order = order
        self.counts = Counter()
        for sentence in sentences:
            tokens = ("<s>", *sentence, "</s>")
            for n in range(1, order + 1):
                self.counts.update(tokens[at : at + n] for at in range(len(tokens) - n + 1))
        neighbours = Counter(ngram[1:] for ngram in self.counts)
        self.adjusted = {
            ngram: count if len(ngram) == order or ngram[0] == "<s>" else neighbours[ngram]
            for ngram, count in self.counts.items()
        }
        words = {ngram[0] for ngram in self.counts}
        self.vocabulary = sorted((words | {"</s>", "<unk>"}) - {"<s>"})
        self.followers = self._by_context(self.counts)
        self.adjusted_followers = self._by_context(self.adjusted)
        self._p = cache(self._p)
        self._seen = cache(self._seen)

    @staticmethod
    def _by_context(counts):
        followers = defaultdict(dict)
        for ngram, count in counts.items():
            if ngram != ("<s>",):
                followers[ngram[:-1]][ngram[-1]] = count
        return dict(followers)

    def _seen(self, n, adjusted=False):
        counts = self.adjusted if adjusted else self.counts
        return Counter(c for ngram, c in counts.items() if len(ngram) == n and ngram != ("<s>",))

    def probability(self, smoothing, word, context=()):
        def known(token):
            return token if token == "<s>" or token in self.vocabulary else "<unk>"

        context = tuple(map(known, context))[max(len(context) - self.order + 1, 0) :]
        return self._p(smoothing, known(word), context)

    def log_probability(self, smoothing, sentence, bos=True, eos=True):
        tokens = ["<s>"] * bos + list(sentence) + ["</s>"] * eos
        steps = [
            self.probability(smoothing, tokens[at], tokens[:at]) for at in range(bos, len(tokens))
        ]
        return sum(math.log(p) if p else -math.inf for p in steps)

    def _p(self, smoothing, word, context):
        size, n = len(self.vocabulary), len(context) + 1
        table = self.adjusted_followers if smoothing == "kneser-ney" else self.followers
        after = table.get(context, {})
        c, total, kinds = after.get(word, 0), sum(after.values()), len(after)
        if smoothing == "mle":
            return c / total if total else 0.0
        if smoothing == "add-k":
            return (c + 1) / (total + size)

        def lower(other):
            return self._p(smoothing, other, context[1:]) if context else 1 / size

        if not after:
            return lower(word)
        if smoothing == "interpolation":
            return 0.7 * c / total + 0.3 * lower(word)
        if smoothing == "witten-bell":
            return (c + kinds * lower(word)) / (total + kinds)
        if smoothing == "stupid-backoff":
            return c / total if c else 0.4 * lower(word)
        if smoothing == "absolute":
            t = self._seen(n)
            d = t[1] / (t[1] + 2 * t[2]) if t[1] and t[2] else 0.5
            return max(c - d, 0) / total + d * kinds / total * lower(word)
        if smoothing == "kneser-ney":
            d = self.discounts(n)
            freed = sum(d[min(a, 3)] for a in after.values())
            return (c - d[min(c, 3)]) / total + freed / total * lower(word)
        assert smoothing == "katz"
        if kinds == size and context:
            return c / total
        kept = sum(self.katz_count(n, r) for r in after.values())
        total += kept == total
        if not context:
            return (self.katz_count(n, c) if c else 0) / total + (1 - kept / total) / size
        if c:
            return self.katz_count(n, c) / total
        unseen = sum(lower(other) for other in self.vocabulary if other not in after)
        return (1 - kept / total) * lower(word) / unseen

    def discounts(self, n):
        t = self._seen(n, adjusted=True)
        if t[1] and t[2] and t[3]:
            y = t[1] / (t[1] + 2 * t[2])
            d = [k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)]
            if all(0 < d[k - 1] <= k for k in (1, 2, 3)):
                return [0, *d]
        return [0, 0.5, 1, 1.5]

    def katz_count(self, n, count):
        t = self._seen(n)
        try:
            a = 8 * t[8] / t[1]
            d = {r: ((r + 1) * t[r + 1] / t[r] / r - a) / (1 - a) for r in range(1, 8)}
        except ZeroDivisionError:
            return count - 0.5
        return count * d.get(count, 1) if all(0 < x < 1 for x in d.values()) else count - 0.5

    def views(self):
        """What `views_of` should find in a store of the same text."""
        views = {f"ngrams_{n}": {} for n in range(1, self.order + 1)}
        views |= {f"contexts_{n}": {} for n in range(1, self.order)}
        for ngram, count in self.counts.items():
            total = sum(self.followers[ngram[:-1]].values())
            share = 0 if ngram == ("<s>",) else count / total
            views[f"ngrams_{len(ngram)}"][ngram] = (count, total, share, self.adjusted[ngram])
        for context, after in self.followers.items():
            if context:
                views[f"contexts_{len(context)}"][context] = (sum(after.values()), len(after))
        return views


def adapted_probability(base, smoothing, personal, word, context):
    only_personal = word in personal.vocabulary and word not in base.vocabulary
    p = 0 if only_personal else base.probability(smoothing, word, context)
    for n in range(1, min(personal.order, len(context) + 1) + 1):
        a, b = [(0.05, 500), (0.15, 10), (0.3, 3)][min(n, 3) - 1]
        after = personal.followers.get(tuple(context[len(context) - n + 1 :]), {})
        total = sum(after.values())
        p += a * (after.get(word, 0) - total * p) / (total + b)
    return p


def views_of(store):
    names = [("ngrams", n) for n in range(1, store.order + 1)]
    names += [("contexts", n) for n in range(1, store.order)]
    return {
        f"{kind}_{n}": {row[:n]: row[n:] for row in store.sql(f"select * from {kind}_{n}")}
        for kind, n in names
    }
