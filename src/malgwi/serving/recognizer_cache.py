"""Compiles and caches the recognizers for clients' phrase lists and lists."""

import asyncio
import json
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from malgwi.recognition.grammar_binding import bind_grammar
from malgwi.recognition.recognizer import DEFAULT_NBEST, Recognizer
from malgwi.serving import limits
from malgwi.serving.limits import ClientError
from malgwi.serving.phrase_lists import build_phrase_grammar

MAX_CACHED_LISTS, MAX_CACHED_CHARACTERS = 64, 2 * limits.MAX_LIST_CHARACTERS
SIZE_CLASS_BOUNDS = (2_000, 20_000, float("inf"))  # in characters; each class has its own compiler thread


class RecognizerKey(NamedTuple):
    phrases: tuple[str, ...] = ()
    whole_phrases: bool = False
    lists_json: str = ""
    nbest: int = DEFAULT_NBEST

    @property
    def character_count(self) -> int:
        return sum(map(len, self.phrases)) + len(self.lists_json)


class CompilerPool:
    """One queue for each size class, so that a small grammar never waits behind a large one."""

    def __init__(self) -> None:
        self._executors = {bound: ThreadPoolExecutor(1, "malgwi-grammar") for bound in SIZE_CLASS_BOUNDS}

    def get_executor(self, key: RecognizerKey) -> ThreadPoolExecutor:
        return next(executor for bound, executor in self._executors.items() if key.character_count <= bound)

    def close(self) -> None:
        for executor in self._executors.values():
            executor.shutdown(wait=False, cancel_futures=True)


class RecognizerCache:
    """An LRU cache of the siblings of `base`. Use it only from the event loop's thread.

    `has_grammar` is False if the grammar of `base` is a placeholder.
    """

    def __init__(self, base: Recognizer, has_grammar: bool, compilers: CompilerPool) -> None:
        self.base, self._has_grammar, self._compilers = base, has_grammar, compilers
        self._futures: dict[RecognizerKey, Future[Recognizer]] = {}  # most recently used last
        self._waiter_counts = Counter[Future[Recognizer]]()

    async def get_recognizer(self, key: RecognizerKey) -> Recognizer:
        """Return the recognizer for `key`. A queued compilation is dropped once all its callers are cancelled."""
        if not key.phrases and not self._has_grammar:
            raise ClientError("This server has no grammar. Send phrases, or start it with --grammar.")
        if not key.character_count and key.nbest == DEFAULT_NBEST:
            return self.base
        futures = self._futures
        future = futures.pop(key, None) or self._compilers.get_executor(key).submit(self._compile_recognizer, key)
        futures[key] = future
        while len(futures) > MAX_CACHED_LISTS or sum(k.character_count for k in futures) > MAX_CACHED_CHARACTERS:
            del futures[next(iter(futures))]
        self._waiter_counts[future] += 1
        wrapper = asyncio.wrap_future(future)
        wrapper.add_done_callback(lambda _: wrapper.cancelled() or wrapper.exception())  # marks an error as retrieved
        try:
            await asyncio.wait([wrapper])  # does not cancel `future`, which other clients may await
            return wrapper.result()
        finally:
            self._release_future(key, future)

    def _release_future(self, key: RecognizerKey, future: Future[Recognizer]) -> None:
        self._waiter_counts[future] -= 1
        if not self._waiter_counts[future]:
            del self._waiter_counts[future]
            if (future.cancel() or (future.done() and future.exception())) and self._futures.get(key) is future:
                del self._futures[key]

    def _compile_recognizer(self, key: RecognizerKey) -> Recognizer:
        base, grammar = self.base, None
        if key.phrases:
            grammar = build_phrase_grammar(key.phrases, key.whole_phrases, base)
        elif key.lists_json:
            grammar = bind_grammar(base.grammar, base.pronouncer, json.loads(key.lists_json))
        return base.sibling(grammar, nbest=key.nbest)
