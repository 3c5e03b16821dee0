"""`inspect --html`."""

import itertools
from html.parser import HTMLParser

import pytest
from harness import make_model, node, parse, randn

HOSTILE = "</title></svg><script>alert(\"x\")</script><img src='http://a.invalid/'>&amp; é"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements = []  # tag, attributes, and the text up to the next tag
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, "text": "", **dict(attributes)})

    def handle_data(self, data):
        if self.elements:
            self.elements[-1]["text"] += data

    def text(self):
        return " ".join(" ".join(element["text"].split()) for element in self.elements)

    def boxes(self, kind):
        """Each with the text that is shown when it is pointed at."""
        return [
            {"hover": title["text"], **{k: float(box[k]) for k in ["x", "y", "width", "height"]}}
            for box, title in itertools.pairwise(self.elements)
            if kind in box.get("class", "").split() and box["tag"] == "rect"
        ]


def widening(names=("a", "b", "c"), rows=256):
    """Activations of 256, 512 and 128 KiB, so that the second step is the peak."""
    chain = zip(["x", *names], [*names, "y"], strict=True)
    nodes = [node("MatMul", [a, f"w{i}"], [b]) for i, (a, b) in enumerate(chain)]
    widths = itertools.pairwise([8, 256, 512, 128, 8])
    weights = {f"w{i}": randn(*shape) for i, shape in enumerate(widths)}
    return make_model(nodes, {"x": [rows, 8]}, "y", weights)


def page_of(device, engine, *options):
    device.command("inspect", engine, "--html=page.html", *options)
    return Page(device.folder / "page.html")


def test_boxes_are_to_scale_and_do_not_overlap(cpu):
    page = page_of(cpu, cpu.build(widening()), "--threads=1")
    tensors = {box["hover"].split()[0]: box for box in page.boxes("tensor")}
    heights = [tensors[name]["height"] / tensors["c"]["height"] for name in "abc"]
    assert heights == pytest.approx([2, 4, 1], rel=0.01)
    assert tensors["a"]["x"] < tensors["b"]["x"] < tensors["c"]["x"]
    assert "512.0 KiB" in tensors["b"]["hover"]
    for one, other in itertools.combinations(tensors.values(), 2):
        gaps = [
            max(one[start] - other[start] - other[size], other[start] - one[start] - one[size])
            for start, size in [("x", "width"), ("y", "height")]
        ]
        assert max(gaps) > -0.05  # coordinates have two decimals


def test_the_peak_and_the_savings(cpu):
    engine = cpu.build(widening())
    page, memory = page_of(cpu, engine), cpu.inspect(engine)["memory"]
    at_peak = {box["hover"].split()[0] for box in page.boxes("at-peak")}
    assert at_peak == {"a", "b"}
    assert "is live at step 1, b" in page.text()
    assert f"takes {memory['total'] / 2**20:.1f} MiB" in page.text()
    assert f"--precision fp16 {memory['weights'] / 2 / 1024:.1f} KiB" in page.text()


def test_streamed_weights_are_drawn(cpu):
    assert page_of(cpu, cpu.build(widening(rows=1), "--budget=min")).boxes("streamed")


def test_names_stay_text(cpu):
    engine = cpu.build(widening([HOSTILE, "b", "c\x01"]))
    engine = engine.rename(cpu.folder / "<img src=x>.engine")
    page = page_of(cpu, engine)
    assert any(box["hover"].startswith(HOSTILE) for box in page.boxes("tensor"))
    assert "c\ufffd" in page.text()
    for element in page.elements:
        assert element["tag"] not in ("script", "img", "link")
        assert not element.keys() & {"src", "href"}


def test_an_engine_with_no_arena(cpu):
    engine = cpu.build(parse("(float[2] x) => (y) { y = Identity(x) }"))
    assert not page_of(cpu, engine).boxes("tensor")


def test_shapes_with_no_bound_need_a_shape(cpu):
    engine = cpu.build(widening(rows="n"))
    cpu.refuse("inspect", engine, "--html=page.html", saying="--shape")
    assert "x=4x8" in page_of(cpu, engine, "--shape=x=4x8").text()


def test_the_page_never_replaces_the_engine(cpu):
    engine = cpu.build(widening())
    before = engine.read_bytes()
    cpu.refuse("inspect", engine, "--html", engine, saying="would replace the engine")
    cpu.refuse("inspect", engine, "--html=absent/page.html", saying="absent/page.html")
    assert engine.read_bytes() == before
