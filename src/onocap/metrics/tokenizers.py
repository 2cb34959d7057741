"""Penn Treebank tokenization as in pycocoevalcap, by its jar or by nltk."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import version
from itertools import islice

from onocap.errors import InputError
from onocap.metrics.cache import compute_cached
from onocap.metrics.corpus import CandidateReferences
from onocap.metrics.java import create_work_directory, get_coco_path, run_java
from onocap.metrics.statistics import MetricUnavailableError

type Document = tuple[str, ...]  # one caption per line
_PTB_VERSION = "3.4.1"


def get_tokenizer_version(tokenizer: str) -> str:
    if tokenizer not in _TOKENIZERS:
        raise InputError(f"unknown tokenizer {tokenizer!r}; choose {' or '.join(_TOKENIZERS)}")
    return f"ptb-{_PTB_VERSION}" if tokenizer == "ptb" else f"nltk-{version('nltk')}"


def tokenize(
    sets: Sequence[Sequence[CandidateReferences]], tokenizer: str
) -> list[list[CandidateReferences]]:
    # The jar reads ahead into the next line to decide whether "B." ends a sentence. For parity
    # with pycocoevalcap, a set's candidates form one document and its references another.
    documents: list[Document] = []
    for pairs in sets:
        documents.append(tuple(pair.candidate for pair in pairs))
        documents.append(tuple(text for pair in pairs for text in pair.references))
    tokenized = map(iter, _TOKENIZERS[tokenizer](documents))
    return [
        [
            CandidateReferences(next(candidates), tuple(islice(references, len(pair.references))))
            for pair in pairs
        ]
        for pairs, candidates, references in zip(sets, tokenized, tokenized, strict=True)
    ]


def _tokenize_ptb(documents: list[Document]) -> list[list[str]]:
    tokenized = compute_cached(("ptb", _PTB_VERSION), documents, _run_ptb)
    return [tokenized[document] for document in documents]


def _run_ptb(documents: list[Document]) -> list[list[str]]:
    jar = get_coco_path(f"tokenizer/stanford-corenlp-{_PTB_VERSION}.jar")
    program = ["-XX:TieredStopAtLevel=1", "-cp", str(jar), "edu.stanford.nlp.process.PTBTokenizer"]
    options = ["-preserveLines", "-lowerCase", "-ioFileList", "files"]
    indices, timeout = range(len(documents)), 60 + sum(map(len, documents)) / 100
    with create_work_directory() as directory:
        for index in indices:
            (directory / f"{index}.in").write_bytes("\n".join(documents[index]).encode())
        (directory / "files").write_text("".join(f"{i}.in {i}.out\n" for i in indices))
        run_java("The PTB tokenizer", program + options, directory, timeout)
        outputs = [(directory / f"{i}.out").read_text("utf-8").split("\n") for i in indices]
    if list(map(len, outputs)) != list(map(len, documents)):
        raise MetricUnavailableError("the PTB tokenizer joined or split captions; check for <tags>")
    return [[_remove_punctuation(line.rstrip().split(" ")) for line in lines] for lines in outputs]


def _tokenize_nltk(documents: list[Document]) -> list[list[str]]:
    from nltk.tokenize import NLTKWordTokenizer

    split_words = NLTKWordTokenizer().tokenize

    @cache
    def tokenize_line(line: str) -> str:
        # nltk expects a single sentence, and ASCII quotes.
        sentences = re.split(r"(?<=\w\w[.!?])\s+", re.sub("[“”]", '"', line).replace("’", "'"))
        words = (word for text in sentences for word in split_words(text, convert_parentheses=True))
        return _remove_punctuation(word.lower() for word in words)

    return [list(map(tokenize_line, document)) for document in documents]


def _remove_punctuation(tokens: Iterable[str]) -> str:
    from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS

    return " ".join(token for token in tokens if token not in PUNCTUATIONS)


_TOKENIZERS = {"ptb": _tokenize_ptb, "nltk": _tokenize_nltk}
