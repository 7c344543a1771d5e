from pathlib import Path

import numpy as np
import pytest

from screening.errors import UsageError
from screening.training.inputs import read_inputs
from screening.training.recipe import read_recipe
from tests.pictures import encode

RECIPES = sorted((Path(__file__).parents[2] / "train/recipes").glob("*.toml"))


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.stem)
def test_every_shipped_recipe_is_valid(path):
    assert read_recipe(path).name == path.stem


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("schedule.epochs=3", "wrong: schedule.epochs"),
        ("patch=100", "multiple of 32"),
        ("options.width=[8]", "unexpected keyword argument 'width'"),
        ("patch=", "not TOML"),
        ('method="forest"', "forest"),
        (
            'classes=["spot", "scar"]',
            "no training image has a mask, mark or patch of the class 'scar'",
        ),
        ('classes=["normal", "spot"]', "leave 'normal' out"),
        ('classes=["dr"]', "dr_score"),
        ('data=["nowhere"]', "nowhere does not exist"),
        ('start="default"', "must have the classes of default"),
        ("validation_folds=[0,1,2,3,4,5,6,7,8,9]", "no training image"),
    ],
)
def test_a_mistake_stops_it_before_training(recipe, change, message):
    with pytest.raises(UsageError, match=f"(?i){message}"):
        read_inputs(read_recipe(recipe, [change]))


def test_a_mask_of_the_wrong_size_is_named(recipe):
    (recipe.parent / "data/masks/spot/b.png").write_bytes(
        encode(np.zeros((70, 90), np.uint8), ".png")
    )
    with pytest.raises(UsageError, match=r"b\.png is 90 x 70"):
        read_inputs(read_recipe(recipe))
