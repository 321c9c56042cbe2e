"""The models that are measured, and on how much. Sized so that the whole takes under ten minutes on two cores."""

from typing import NamedTuple

from benchmarks.models.pool import Recipe

SMOL = "HuggingFaceTB/SmolLM2-135M"

ByLength = dict[str, int]


class Body(NamedTuple):
    recipe: Recipe
    votes: ByLength
    subword_votes: ByLength
    """The first of the same histories."""
    trained: ByLength
    subword_trained: ByLength


def _sizes(*pairs: tuple[int, int]) -> list[ByLength]:
    return [{"short": short, "long": long} for short, long in pairs]


ON_CPU = {
    "tiny": Body(Recipe({"base": "tiny"}, 1000, {}, {}), *_sizes((512, 256), (64, 32), (2000, 400), (96, 16))),
    "smol": Body(
        Recipe(
            {"base": SMOL}, 300, {"epochs": 0.1, "batchTokens": 256, "learningRate": 1e-3}, {"steps": 8, "batchSize": 2}
        ),
        *_sizes((16, 6), (16, 6), (32, 8), (2, 1)),
    ),
}
ON_GPU = {
    "tiny": Body(Recipe({"base": "tiny"}, 4000, {}, {}), *_sizes((8192, 1024), (1024, 256), (8000, 1000), (2048, 256))),
    "smol": Body(Recipe({"base": SMOL}, 1000, {}, {}), *_sizes((1024, 256), (256, 64), (2000, 400), (256, 32))),
}
TOY = {
    "tiny": Body(Recipe({"base": "tiny"}, 150, {"epochs": 1}, {"steps": 4}), *_sizes((4, 2), (2, 1), (40, 8), (16, 2)))
}
