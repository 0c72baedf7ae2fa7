"""Ways to use state that the standard library, NumPy or the process keeps."""

import contextlib
import contextvars
import datetime
import decimal
import functools
import io
import itertools
import logging
import math
import os
import pathlib
import queue
import random
import re
import sys
import tempfile
import threading
import time
import warnings
from unittest import mock

import numpy as np

from tests.compile.ways_common import World, box, kind, puts, sets


def _file(stack):
    path = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory())) / "k"
    path.write_text("1")
    return path


def _logger():
    logger, text = logging.Logger("way", logging.WARNING), io.StringIO()
    logger.addHandler(logging.StreamHandler(text))
    return logger, text


def environment_variable(patch):
    patch.setenv("WAYS_K", "1")
    return lambda x: x * int(os.environ["WAYS_K"]), puts(os.environ, "WAYS_K", str)


def environment_variable_that_appears(patch):
    return lambda x: x * int(os.getenv("WAYS_K", "1")), lambda v: patch.setenv("WAYS_K", str(v))


def environment_variable_written(patch):
    patch.setenv("WAYS_K", "1")
    f = lambda x: (x + 1, os.environ.update(WAYS_K="9"))  # noqa: E731
    return f, puts(os.environ, "WAYS_K", str), lambda: os.environ["WAYS_K"]


def command_line(patch):
    patch.setattr(sys, "argv", ["1"])
    return lambda x: x * int(sys.argv[0]), puts(sys.argv, 0, str)


def recursion_limit(stack):
    stack.callback(sys.setrecursionlimit, limit := sys.getrecursionlimit())
    return lambda x: x * (sys.getrecursionlimit() - limit), lambda v: sys.setrecursionlimit(limit + v)


def exception_being_handled():
    o = box(k=1)

    def call(f, x):
        try:
            raise KeyError(o.k)
        except KeyError:
            return f(x)

    return World(lambda x: x * sys.exc_info()[1].args[0], sets(o), call=call)


def context_variable():
    variable = contextvars.ContextVar("k", default=1)
    return lambda x: x * variable.get(), variable.set


def context_variable_written():
    variable = contextvars.ContextVar("k", default=1)
    return lambda x: x + bool(variable.set(9)), variable.set, variable.get


def object_in_a_context_variable():
    o = box(k=1)
    variable = contextvars.ContextVar("k", default=o)
    return lambda x: x * variable.get().k, sets(o)


def thread_local():
    local = threading.local()
    return lambda x: x * getattr(local, "k", 1), sets(local)


def thread_local_subclass_written():
    local = kind(threading.local, k=1)()
    return lambda x: (x + 1, setattr(local, "k", 9)), sets(local), lambda: local.k


def name_of_the_thread(patch):
    patch.setattr(threading.current_thread(), "name", "1")
    return lambda x: x * int(threading.current_thread().name), sets(threading.current_thread(), "name", str)


def read_in_another_thread():
    ticks = itertools.count(1)

    def f(x):
        found = []
        thread = threading.Thread(target=lambda: found.append(next(ticks)))
        thread.start()
        thread.join()
        return x * found[0]

    return World(f)


def lock_held():
    lock = threading.Lock()
    return lambda x: x * (1 + lock.locked()), lambda v: lock.acquire() if v == 2 else lock.locked() and lock.release()


def event_set():
    event = threading.Event()
    return lambda x: x * (1 + event.is_set()), lambda v: event.set() if v == 2 else event.clear()


def queue_filled():
    items = queue.SimpleQueue()
    return World(lambda x: (x + 1, items.put(1)), observe=items.qsize)


def decimal_precision(stack):
    context = stack.enter_context(decimal.localcontext(prec=1))
    one = decimal.Decimal(1)
    return lambda x: x * float(one / 3), sets(context, "prec")


def log_record():
    logger, text = _logger()
    return World(lambda x: (x + 1, logger.warning("step")), observe=text.getvalue)


def logger_enabled_later():
    logger, text = _logger()
    change = lambda v: (logger.setLevel(10 * v), logger._cache.clear())  # noqa: E731
    return lambda x: (x + 1, logger.info("step")), change, text.getvalue


def warning_each_call(stack):
    caught = stack.enter_context(warnings.catch_warnings(record=True))
    warnings.filterwarnings("always", "from a way")
    f = lambda x: (x + 1, warnings.warn("from a way", stacklevel=1))  # noqa: E731
    return World(f, observe=lambda: [str(each.message) for each in caught])


def printed_text(stack):
    text = stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
    return World(lambda x: (x + 1, print("step")), observe=text.getvalue)


def printed_before_a_value_is_needed(stack):
    text = stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
    return World(lambda x: (print("step"), x * x.sum().item()), observe=text.getvalue)


def string_buffer_read():
    text = io.StringIO("12345678")
    return World(lambda x: x * int(text.read(1)), observe=text.tell)


def file_read(stack):
    path = _file(stack)
    return lambda x: x * int(path.read_text()), lambda v: path.write_text(str(v))


def file_that_goes(stack):
    name = str(_file(stack))
    return lambda x: x * (1 + os.path.exists(name)), lambda v: os.path.exists(name) and os.remove(name)


def file_opened_by_its_class(stack):
    name = str(path := _file(stack))

    def f(x):
        with io.FileIO(name) as file:
            return x * int(file.read())

    return f, lambda v: path.write_text(str(v))


def file_appended_to(stack):
    path = _file(stack)

    def f(x):
        with open(path, "a") as file:
            file.write("a")
        return x + 1

    return World(f, observe=path.read_text)


def file_read_by_numpy(stack):
    name = str(path := _file(stack))
    return lambda x: x * int(np.fromfile(name, np.uint8)[0]), lambda v: path.write_text(str(v))


def _clock(read):
    """A real clock has moved on since the moment before the call. The count of calls where it has is compared."""
    o = box(fresh=0)

    def call(f, x):
        start = read()
        o.fresh += f(x)[1] >= start

    return World(lambda x: (x + 1, read()), observe=lambda: o.fresh, call=call)


def performance_counter():
    return _clock(time.perf_counter_ns)


def date_and_time():
    return _clock(functools.partial(datetime.datetime.now, datetime.UTC))


def mocked_clock(patch):
    patch.setattr(time, "process_time", lambda: 1)
    return lambda x: x * time.process_time(), sets(time, "process_time", lambda v: lambda: v)


def patched_math_constant(patch):
    patch.setattr(math, "tau", 1)
    return lambda x: x * math.tau, sets(math, "tau")


def mock_that_counts_calls():
    g = mock.Mock(return_value=1)
    return lambda x: x * g(), sets(g, "return_value"), lambda: g.call_count


def global_random_numbers(stack):
    stack.callback(random.setstate, random.getstate())
    random.seed(1)
    return lambda x: x * random.randint(1, 99), random.seed


def random_generator():
    draw = random.Random(1)
    return lambda x: x * draw.random(), draw.seed


def random_generator_called_from_c():
    draw = functools.partial(random.Random(1).getrandbits, 8)
    return World(lambda x: x * draw())


def numpy_global_random_numbers(stack):
    stack.callback(np.random.set_state, np.random.get_state())
    np.random.seed(1)
    return lambda x: x * np.random.randint(99), np.random.seed


def numpy_generator():
    draw = np.random.default_rng(1)
    return World(lambda x: x * int(draw.integers(99)))


def numpy_print_options(stack):
    stack.enter_context(np.printoptions(precision=1))
    return lambda x: (x + 1, str(np.array([1 / 3]))), lambda v: np.set_printoptions(precision=v)


def counter_iterator():
    ticks = itertools.count(1)
    return World(lambda x: x * next(ticks))


def iterator_advanced_by_a_loop():
    items = iter(range(1, 99))

    def f(x):
        for k in items:
            return x * k

    return World(f)


def iterator_unpacked():
    items = itertools.cycle([1, 2, 3])

    def f(x):
        a, b = itertools.islice(items, 2)
        return x * (a + b)

    return World(f)


def generator_sent_to():
    def totals(total=0):
        while True:
            total += yield total

    running = totals()
    next(running)
    return World(lambda x: x * running.send(1))


def callback_of_a_regular_expression():
    o, pattern = box(k=1), re.compile("a")
    return lambda x: x * int(pattern.sub(lambda _: str(o.k), "a")), sets(o)


def _cached(size):
    o = box(k=1)
    return o, functools.lru_cache(size)(lambda n=0: o.k + n)


def unbounded_cache_cleared():
    o, g = _cached(None)
    return lambda x: x * g(), lambda v: (sets(o)(v), g.cache_clear())


def cache_refilled_outside():
    o, g = _cached(None)
    return lambda x: x * g(), lambda v: (sets(o)(v), g.cache_clear(), g(), sets(o)(1))


def bounded_cache_evicted():
    o, g = _cached(1)
    return lambda x: x * g(), lambda v: (sets(o)(v), g(1))


def cache_statistics_read():
    _, g = _cached(4)
    return lambda x: x * g.cache_info().currsize, g


def cache_cleared_inside():
    _, g = _cached(4)
    return lambda x: (x + 1, g.cache_clear()), g, lambda: g.cache_info().currsize


def cached_method():
    o = kind(k=1, get=functools.cache(lambda self: self.k))()
    return lambda x: x * o.get(), lambda v: (sets(o)(v), o.get.cache_clear())


def mutable_object_in_a_cache():
    settings = functools.cache(lambda: {"k": 1})
    return lambda x: x * settings()["k"], lambda v: settings().update(k=v)


def partial_keywords():
    g = functools.partial(lambda x, k: x * k, k=1)
    return g, puts(g.keywords)


def single_dispatch_registered():
    g = functools.singledispatch(lambda n: 1)
    return lambda x: x * g(0), lambda v: g.register(int, lambda n: v)
