"""Fits an XGBoost baseline of the whole-image paper. Trees need no gradient steps, so no Ray."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from xgboost import XGBClassifier

from screening.datasets.labels import LabelledImage
from screening.inference.process import dedicate_process
from screening.models.model import Model
from screening.models.papers.classical_features import classical_features
from screening.models.settings import ModelSettings, NetworkSettings
from screening.training.examples.legible import read_legible
from screening.training.methods.papers.whole_image import (
    OUTPUTS,
    PREPROCESSING,
    read_picture,
    retinopathy_measures,
)
from screening.training.recipe import TreesRecipe


def fit_trees(
    recipe: TreesRecipe, images: Sequence[LabelledImage], cores: int, say: Callable[[str], None]
) -> Model:
    def features(image: LabelledImage) -> NDArray[np.float32]:
        return classical_features(read_picture(image)[0].permute(1, 2, 0).numpy(), recipe.features)

    dedicate_process(threads=1)
    graded = [image for image in images if image.grade is not None]
    say(f"Measuring {recipe.features} in {len(graded):,} images")
    with ThreadPoolExecutor(cores) as pool:
        legible, remark = read_legible(graded, features, pool.map)
    if remark:
        say(remark)
    graded, rows = [image for image, _ in legible], np.stack([row for _, row in legible])
    held_out = np.array([image.fold in recipe.validation_folds for image in graded])
    labels = np.array([image.diseased for image in graded])
    fitted = XGBClassifier(max_depth=recipe.depth, n_jobs=1).fit(rows[~held_out], labels[~held_out])
    measures = retinopathy_measures(
        [image for image in graded if image.fold in recipe.validation_folds],
        fitted.predict(rows[held_out], output_margin=True),
    )
    say("On the validation folds: " + ", ".join(f"{k} {v:.3f}" for k, v in measures.items()))
    trees = np.frombuffer(fitted.get_booster().save_raw(), np.uint8)
    options = {"features": recipe.features, "size": len(trees)}
    network = NetworkSettings(architecture="trees", outputs=OUTPUTS, options=options)
    settings = ModelSettings(
        name=recipe.name, preprocessing=PREPROCESSING, networks=(network,), notes=recipe.notes
    )
    return Model.from_parts(settings, [{"trees": trees}])
