"""examples/search.py needs the hub, so it is tested here and not with the other examples."""

import sys

from harness import BUILD, ROOT


def test_the_answer_ranks_first_without_sharing_a_word(thimble):
    thimble.environment |= {"THIMBLE_BUILD": str(BUILD), "THIMBLE_STANDIN_DEVICES": "0"}
    sentences = ["The train is late.", "Knead the dough and bake it.", "How do I renew a visa?"]
    arguments = [ROOT / "examples/search.py", "How do I make bread?", *sentences]
    lines = thimble.command(*arguments, program=sys.executable).stdout.splitlines()
    assert len(lines) == len(sentences)
    assert lines[0].endswith(sentences[1])
