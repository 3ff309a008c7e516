"""Nested states, and the stored format of their description."""

import enum
import json
import math
import random
import sys
import types
from collections import Counter, OrderedDict, defaultdict, namedtuple
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, assert_same, noise, run_python

import tailrace

FIXTURE = ROOT / "tests" / "snapshot" / "state-version-1.safetensors"
SECOND_FIXTURE = FIXTURE.with_name("state-version-2.safetensors")
KEY = "tailrace.state"

Moments = namedtuple("Moments", "count mu", module="optimizers")
Empty = namedtuple("Empty", "", module="optimizers")


@pytest.fixture
def optimizers(monkeypatch):
    module = types.ModuleType("optimizers")
    module.Moments, module.Empty = Moments, Empty
    monkeypatch.setitem(sys.modules, "optimizers", module)
    return module


def every_kind():
    """What the fixture holds. It must not change."""
    tied = np.arange(6, dtype=np.float32).reshape(2, 3)
    model = OrderedDict(embedding=tied, head=tied, empty=np.zeros((0, 2), np.int8))
    model._metadata = OrderedDict({"": {"version": 1}})
    return {
        "model": model,
        "on_device": tailrace.to_device(np.arange(3, dtype=np.int16)),
        "keys": {1: np.ones(1), "1": np.zeros(1), None: 0, (2, "b"): 1, 2.5: 2, b"k": 3, False: 4},
        "milestones": Counter({30: 1, 80: 2}),
        "numbers": [0, -1, 2**53, 2**127 + 1, -(2**64), 1.0, -0.0, 5e-324, 1 - 2j, True],
        "infinite": (math.inf, -math.inf, math.nan),
        "scalars": [np.float64(0.25), np.int32(-3), np.bool_(True)],
        "text": ["", 'é\0"\n😀', "\udc80", b"\0\xff", bytearray(b"ab")],
        "sets": [{1}, frozenset({"a"})],
        "nothing": [None, [], (), {}],
    }


def second_kinds():
    """What the second fixture holds. It must not change."""
    return {
        "optimizer": (Moments(3, {"w": np.arange(4, dtype=np.float32)}), Empty()),
        "history": defaultdict(list, loss=[0.5]),
        "per_rank": defaultdict(dict, {0: {"seen": np.ones(2, np.int8)}}),
    }


def assert_equal(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert_equal(list(found.items()), list(expected.items()))
        assert_equal(getattr(found, "_metadata", None), getattr(expected, "_metadata", None))
        assert getattr(found, "default_factory", 0) is getattr(expected, "default_factory", 0)
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_equal(*pair)
    elif isinstance(expected, np.ndarray | tailrace.Array):
        assert_same(found, tailrace.to_host(expected))
    else:
        assert repr(found) == repr(expected)


def header_of(path):
    data = Path(path).read_bytes()
    return json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])


def load_described(description, **options):
    tensors = {"a": np.arange(2, dtype=np.int32)}
    tailrace.save("odd.safetensors", tensors, metadata={KEY: description})
    return tailrace.load("odd.safetensors", **options)


def test_the_first_version_is_still_read():
    loaded = tailrace.load(FIXTURE)
    assert_equal(loaded, every_kind())
    assert loaded["model"]["head"] is loaded["model"]["embedding"]


def test_the_first_version_is_still_written():
    tailrace.save("now.safetensors", every_kind())
    tailrace.save_async("later.safetensors", every_kind()).wait()
    assert Path("now.safetensors").read_bytes() == FIXTURE.read_bytes()
    assert Path("later.safetensors").read_bytes() == FIXTURE.read_bytes()


def test_the_second_version_is_still_read_and_written(optimizers):
    assert_equal(tailrace.load(SECOND_FIXTURE), second_kinds())
    tailrace.save("now.safetensors", second_kinds())
    assert Path("now.safetensors").read_bytes() == SECOND_FIXTURE.read_bytes()
    assert "optimizer.0.mu.w" in header_of(SECOND_FIXTURE)


def test_no_class_is_imported_or_called_for_a_named_tuple(optimizers, monkeypatch):
    def kind_loaded():
        return type(tailrace.load(SECOND_FIXTURE)["optimizer"][0])

    def fail(*_):
        raise AssertionError("code was run")

    optimizers.Moments = type("Moments", (Moments,), {"__new__": fail, "__init__": fail})
    assert kind_loaded() is optimizers.Moments
    not_a_tuple = type("Moments", (), {"_fields": Moments._fields, "__new__": fail})
    for other in namedtuple("Moments", "mu count"), not_a_tuple, Moments(1, 2), fail:
        optimizers.Moments = other
        assert kind_loaded() is tuple
    del optimizers.Moments
    optimizers.__getattr__ = fail
    assert kind_loaded() is tuple
    Path("optimizers.py").write_text("raise AssertionError('it was imported')")
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "optimizers")
    assert kind_loaded() is tuple


def test_out_keeps_the_classes_of_a_live_state():
    tailrace.save("a.safetensors", second_kinds()["optimizer"])
    place = np.zeros(4, np.float32)
    live = Moments(0, types.MappingProxyType({"w": place})), Empty()
    moments, empty = tailrace.load("a.safetensors", out=live)
    assert (type(moments), type(moments.mu), type(empty)) == (Moments, type(live[0].mu), Empty)
    assert (moments.count, moments.mu["w"] is place, place[3]) == (3, True, 3)
    with pytest.raises(ValueError, match=r"out\[0\] has the fields \('steps', 'mu'\)"):
        tailrace.load("a.safetensors", out=(namedtuple("M", "steps mu")(0, {"w": place}), ()))


def test_a_subclass_comes_back_as_its_built_in_type():
    plain = ["2.1", 3, 0.5, 1j, b"b", bytearray(b"c")]
    plain += [[1], (2,), {3}, frozenset({4}), {5: 6}, OrderedDict(a=7)]
    state = [type("Odd", (type(x),), {"__str__": lambda _: "odd"})(x) for x in plain]
    state += [enum.IntEnum("E", "a").a, enum.Enum("E", {"a": "b"}, type=str).a, np.str_("c")]
    state += [defaultdict(lambda: 1, a=2), defaultdict(None, a=3), types.MappingProxyType({1: 2})]
    tailrace.save("a.safetensors", state)
    assert_equal(tailrace.load("a.safetensors"), [*plain, 1, "b", "c", {"a": 2}, {"a": 3}, {1: 2}])


def test_keys_come_back_as_equal_built_in_ones():
    keys = [np.int64(7), np.uint64(2**64 - 1), np.float32(0.1), np.bool_(0), Moments(np.int8(1), 2)]
    tailrace.save("a.safetensors", [dict.fromkeys(keys, noise(1)), {np.int32(5)}])
    mapping, members = tailrace.load("a.safetensors")
    assert_equal([list(mapping), members], [[7, 2**64 - 1, keys[2].item(), False, (1, 2)], {5}])
    assert all(key in mapping for key in keys)


def test_names_are_readable_and_ties_are_stored_once():
    names = list(header_of(FIXTURE))[1:6]
    assert names == ["model.embedding", "model.empty", "on_device", "keys.1", "keys.1#2"]
    assert list(tailrace.load(FIXTURE, keys=["keys.1#2"])) == ["keys.1#2"]


def test_any_key_gives_a_name():
    state = {key: noise(2) for key in ("__metadata__", "", "\0", "\udc80", "?", "x" * 5000, 1)}
    tailrace.save("a.safetensors", state)
    assert_equal(tailrace.load("a.safetensors"), state)


def test_views_of_one_array_keep_their_own_values():
    square = noise((4, 4))
    state = [square, square.T, square[::-1], square[1:]]
    tailrace.save("a.safetensors", state)
    assert_equal(tailrace.load("a.safetensors"), state)


def test_many_arrays_are_saved_through_one_mapping_where_that_is_possible():
    program = """
        data = np.random.default_rng(1).integers(1 << 62, size=18 << 20)
        parts = np.split(data, np.repeat(np.arange(1, 60) * 300_007, 3) + np.tile([0, 0, 1], 59))
        tailrace.save("a.safetensors", [tailrace.to_device(a) if len(a) > 1 else a for a in parts])
        print(np.array_equal(np.concatenate(tailrace.load("a.safetensors", "numpy")), data))
    """
    assert run_python(program, TAILRACE_THREADS="4") == "True"


@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_durable_save_has_the_same_bytes(threads):
    """The file is larger than the memory that it passes through, and its header than a chunk."""
    program = """
        import filecmp
        data = np.random.default_rng(1).integers(1 << 62, size=(13 << 20) + 1)
        parts = np.split(data, [3, 3, 5 << 20, (5 << 20) + 1])
        state = [tailrace.to_device(a) if len(a) > 3 else a for a in parts]
        metadata = {"long": "x" * (33 << 20)}
        tailrace.save("a.safetensors", state, metadata=metadata)
        tailrace.save("b.safetensors", state, metadata=metadata, durable=True)
        print(filecmp.cmp("a.safetensors", "b.safetensors", shallow=False))
    """
    assert run_python(program, TAILRACE_THREADS=threads) == "True"


def test_a_flat_dict_has_no_description():
    tied = noise(3)
    tailrace.save_async("a.safetensors", OrderedDict(a=tied, b=tied)).wait()
    assert list(header_of("a.safetensors")) == ["a", "b"]


def test_out_fills_a_live_state():
    saved = {"model": {"w": noise(4), "more": noise(2)}, "pair": (noise(3), 1), "step": 7, "x": 1}
    tailrace.save("a.safetensors", saved | {"optimizer": {"state": {0: noise(5)}}})
    weight, first = tailrace.empty(4, np.uint8, "device"), np.zeros(3, np.uint8)
    out = {"model": {"w": weight}, "pair": (first, 0), "step": 0, "optimizer": {"state": {}}}
    assert tailrace.load("a.safetensors", out=out) is out
    assert (out["model"]["w"], out["pair"][1], out["step"]) == (weight, 1, 7)
    assert out["pair"][0] is first
    assert "x" not in out
    assert out["optimizer"]["state"][0].shape == (5,)
    assert_same(weight, saved["model"]["w"])
    assert_same(first, saved["pair"][0])
    assert_same(out["model"]["more"], saved["model"]["more"])


def test_out_may_be_tied_in_another_way():
    a = noise(4)
    tailrace.save("a.safetensors", {"tied": [a, a], "apart": [a.copy(), ~a]})
    out = tailrace.load("a.safetensors", out={"tied": [np.zeros(4, "u1"), np.zeros(4, "u1")]})
    assert_equal(out, {"tied": [a, a]})
    with pytest.raises(tailrace.InvalidArgumentError, match=r"apart\.0.*apart\.1"):
        tailrace.load("a.safetensors", out={"apart": [np.zeros(4, "u1")] * 2})


@pytest.mark.parametrize(
    ("live", "error", "words"),
    [
        ({"w": [np.zeros(5, "u1")]}, ValueError, r"out\['model'\]\['w'\]\[0\] has the shape"),
        ({"w": [np.zeros(4, "i1")]}, TypeError, "dtype"),
        ({"w": [np.zeros(4, "u1")] * 2}, ValueError, "2 items"),
        ({"w": np.zeros(4, "u1")}, TypeError, "has a list"),
        ({"v": np.zeros(4, "u1")}, KeyError, r"\['v'\]"),
    ],
)
def test_an_out_that_does_not_fit_stays_as_it_was(live, error, words):
    tailrace.save("a.safetensors", {"step": 1, "first": noise(9), "model": {"w": [noise(4)]}})
    out = {"step": 0, "first": np.zeros(9, "u1"), "model": live}
    with pytest.raises(error, match=words):
        tailrace.load("a.safetensors", out=out)
    assert (out["step"], out["first"].any()) == (0, False)


@pytest.mark.parametrize("save", [tailrace.save, tailrace.save_async])
@pytest.mark.parametrize(
    "odd",
    [
        object(),
        Moments(1, print),
        np.zeros(1, "U1"),
        np.zeros(1, object),
        {np.datetime64(1, "D"): 1},
        {"k": 1, type("Apart", (str,), {"__hash__": lambda _: 0})("k"): 2},
    ],
)
def test_what_cannot_be_stored_is_refused_with_its_path(save, odd):
    with pytest.raises(TypeError, match=r"data\['a'\]\[1\]"):
        save("a.safetensors", {"a": [noise(1), odd]})
    assert not list(Path().iterdir())


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: (x,), lambda x: {0: x}])
def test_the_limit_of_nesting(wrap):
    state = 1
    for _ in range(100):
        state = wrap(state)
    tailrace.save("a.safetensors", state)
    assert tailrace.load("a.safetensors") == state
    with pytest.raises(tailrace.UnsupportedError, match="limit of 100"):
        tailrace.save("a.safetensors", wrap(state))


def test_a_state_that_holds_itself_is_refused():
    state = {}
    state["again"] = state
    with pytest.raises(tailrace.UnsupportedError, match="holds itself"):
        tailrace.save("a.safetensors", state)


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ("{", "malformed"),
        ("NaN", "NaN is not JSON"),
        ('{"pickle":""}', "pickle"),
        ('{"dict":[[1,2],[1,3]]}', "twice"),
        ('{"dict":[[[],2]]}', "unhashable"),
        ('{"named_tuple":[],"class":"a:B"}', "named_tuple"),
        ('{"bytes":"?"}', "malformed"),
        ('{"array":"b","library":"numpy","memory":"host"}', "no tensor 'b'"),
        ('{"array":"a","library":"os","memory":"host"}', "no array"),
        ('{"array":"a","library":"numpy","memory":"host","scalar":true}', "not what"),
    ],
)
def test_a_malformed_description_is_refused(state, words):
    with pytest.raises(tailrace.BadFileError, match=f"odd.safetensors.*{words}"):
        load_described(f'{{"version":1,"state":{state}}}')


def test_a_later_version_is_refused_but_its_tensors_can_be_had():
    with pytest.raises(tailrace.UnsupportedError, match=r"odd\.safetensors.*version 3"):
        load_described('{"version":3,"other":1}')
    assert list(load_described('{"version":3}', keys=lambda name: True)) == ["a"]


@pytest.mark.parametrize("depth", [101, 1_000_000])
def test_a_description_past_the_limit_is_refused(depth):
    with pytest.raises(tailrace.UnsupportedError, match="limit of 100"):
        load_described(f'{{"version":1,"state":{"[" * depth}{"]" * depth}}}')


def places_in(node):
    items = node.items() if isinstance(node, dict) else enumerate(node)
    for key, item in items:
        yield node, key
        if isinstance(item, dict | list):
            yield from places_in(item)


def mutated(text, chance):
    if chance.random() < 0.3:
        at = chance.randrange(len(text))
        return text[:at] + chance.choice(["", *'[]{}",:-e0\\']) + text[at + chance.randrange(3) :]
    tree = json.loads(text)
    places = list(places_in(tree))
    (node, key), (other, other_key) = chance.sample(places, 2)
    if isinstance(node, dict) and isinstance(other, dict):
        node[other_key] = node.pop(key) if chance.random() < 0.5 else True
    else:
        node[key] = json.loads(json.dumps(other[other_key]))
    return json.dumps(tree)


@pytest.mark.parametrize("fixture", [FIXTURE, SECOND_FIXTURE])
def test_fuzzed_descriptions_give_a_state_or_a_refusal(fixture):
    from tailrace._state import parse_state

    header, chance, outcomes = header_of(fixture), random.Random(19), Counter()
    for _ in range(2000):
        try:
            parse_state(mutated(header["__metadata__"][KEY], chance), header, "the file")
            outcomes["read"] += 1
        except (tailrace.BadFileError, tailrace.UnsupportedError) as error:
            outcomes[str(error)[:8]] += 1
    assert outcomes.keys() == {"read", "the file"}
    assert min(outcomes.values()) > 200


def test_a_tensor_that_the_description_lacks_is_not_dropped():
    tailrace.save("a.safetensors", {"a": np.ones(2), "step": 1})
    carried = header_of("a.safetensors")["__metadata__"]
    tailrace.save("b.safetensors", {"a": np.ones(2), "added": np.ones(3)}, metadata=carried)
    with pytest.raises(tailrace.BadFileError, match="no place for tensor 'added'"):
        tailrace.load("b.safetensors")
    assert_same(tailrace.load("b.safetensors", keys=["added"])["added"], np.ones(3))
