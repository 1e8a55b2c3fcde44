"""Decode an acoustic model's output with pyctcdecode and flashlight-text, beside KenLM.

The .npz file has `log_probabilities` (all frames, end to end), `frames` (of each utterance),
`labels` (the first is the blank) and `sentences`. KENLM_BIN is as for benchmark.py.
"""

import argparse
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from flashlight.lib.text import decoder as flashlight
from flashlight.lib.text.decoder.kenlm import KenLM
from flashlight.lib.text.dictionary import Dictionary
from measuring.tools import duration, kenlm_rebuild, prepare, print_header, print_row
from pyctcdecode import build_ctcdecoder
from rapidfuzz.distance import Levenshtein
from xopen import xopen

import ngramdb
from ngramdb.decoders import for_flashlight, for_pyctcdecode

Decode = Callable[[np.ndarray], str]


def spoken(line: str) -> str:
    return " ".join(re.findall(r"[a-z]+(?:'[a-z]+)*", line.lower().replace("’", "'")))


def lexicon_decoder(model_for: Callable, words: list[str], labels: list[str]) -> Decode:
    dictionary, space = Dictionary([*words, "<unk>"]), labels.index(" ")
    model, trie = model_for(dictionary), flashlight.Trie(len(labels), space)
    start = model.start(False)
    for index, word in enumerate(words):
        trie.insert([*map(labels.index, word), space], index, model.score(start, index)[1])
    trie.smear(flashlight.SmearingMode.MAX)
    options = flashlight.LexiconDecoderOptions(
        beam_size=100,
        beam_size_token=len(labels),
        beam_threshold=25,
        lm_weight=1.2,
        word_score=0.5,
        unk_score=-np.inf,
        sil_score=0,
        log_add=False,
        criterion_type=flashlight.CriterionType.CTC,
    )
    decoder = flashlight.LexiconDecoder(options, trie, model, space, 0, len(words), [], False)

    def decode(logits: np.ndarray, _alive: object = model) -> str:
        best = decoder.decode(logits.ctypes.data, *logits.shape)[0]
        return " ".join(words[index] for index in best.words if index >= 0)

    return decode


def compare(name: str, decoders: dict[str, Decode], utterances: list, sentences: list[str]) -> None:
    """The first decoder is the peer. They take turns, so that a slow moment falls on all."""
    times, texts = dict.fromkeys(decoders, 0.0), {model: [] for model in decoders}
    for decode in decoders.values():
        decode(utterances[0])
    for logits in utterances:
        for model, decode in decoders.items():
            start = time.perf_counter()
            texts[model].append(decode(logits))
            times[model] += time.perf_counter() - start
    for model, own in texts.items():
        pairs = zip(own, sentences, strict=True)
        errors = sum(Levenshtein.distance(text.split(), right.split()) for text, right in pairs)
        same = sum(map(str.__eq__, own, texts["KenLM"]))
        ratio = f"{times[model] / times['KenLM']:.2f}x"
        print_row(name, model, errors, f"{same} of {len(own)}", duration(times[model]), ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("speech", type=Path)
    arguments = parser.parse_args()
    speech = np.load(arguments.speech)
    labels, sentences = speech["labels"].tolist(), speech["sentences"].tolist()
    frames = speech["log_probabilities"].astype(np.float32)
    utterances = np.split(frames, speech["frames"].cumsum()[:-1])
    print(prepare())
    print_header("Decoder", "Model", "Word errors", "As with KenLM", "Time", "Ratio")
    with tempfile.TemporaryDirectory() as folder, xopen(arguments.corpus) as lines:
        text = Path(folder, "spoken.txt")
        text.write_text("".join(f"{own}\n" for own in map(spoken, lines) if own))
        kenlm_rebuild(text, 3, "1G")
        store = ngramdb.Store(text.with_suffix(".db"), 3, tokenizer="whitespace")
        store.ingest(text)
        store.model().compile(text.with_suffix(".lm"))
        models = {"compiled": ngramdb.load(text.with_suffix(".lm")), "live": store.model()}
        words, binary = sorted(set(text.read_text().split())), str(text.with_suffix(".bin"))

        decoders = {"KenLM": build_ctcdecoder(labels, binary, words).decode}
        decoders |= {name: for_pyctcdecode(own, labels).decode for name, own in models.items()}
        compare("pyctcdecode", decoders, utterances, sentences)

        makers = {"KenLM": lambda dictionary: KenLM(binary, dictionary)}
        for name, own in models.items():
            makers[name] = lambda dictionary, own=own: for_flashlight(own, dictionary)
        decoders = {name: lexicon_decoder(own, words, labels) for name, own in makers.items()}
        compare("flashlight-text", decoders, utterances, sentences)


if __name__ == "__main__":
    main()
