import numpy as np
import pytest
from sklearn import metrics

from screening.evaluation import grading_scores, matching, pixels
from screening.evaluation.estimate import measure, measure_share, share
from screening.evaluation.matching import TrueLesions
from screening.evaluation.pixels import best_cut, count_pixels
from screening.retina.frame import Frame
from screening.retina.geometry import Geometry

BLANK = np.zeros((1024, 1024), np.uint8)
FRAME = Frame(BLANK, BLANK, Geometry(1024, 1024, 0, 0, 1, 1), None)


def lesions_at(*points):
    mask = np.zeros((1024, 1024), bool)
    for x, y in points:
        mask[y - 1 : y + 2, x - 1 : x + 2] = True
    return TrueLesions.in_mask(mask, FRAME)


def test_pixel_metrics_worked_out_by_hand():
    counts = pixels.count_pixels(np.float32([0.9, 0.8, 0.6, 0.1]), np.array([1, 0, 1, 0], bool))
    assert pixels.average_precision(counts) == pytest.approx((1 + 2 / 3) / 2)
    assert pixels.auroc(counts) == 3 / 4


@pytest.mark.parametrize("decimals", [1, 7])
def test_pixel_metrics_agree_with_scikit_learn(decimals):
    random = np.random.default_rng(0)
    truth = random.random((3, 20_000)) < 0.02
    logits = random.normal(-4 + 6 * truth, 3)
    scores = (1 / (1 + np.exp(-logits))).round(decimals).astype(np.float32)
    counts = sum(map(pixels.count_pixels, scores, truth))
    flat = truth.ravel(), scores.ravel()
    assert pixels.average_precision(counts) == pytest.approx(
        metrics.average_precision_score(*flat), abs=3e-4
    )
    assert pixels.auroc(counts) == pytest.approx(metrics.roc_auc_score(*flat), abs=1e-5)


@pytest.mark.parametrize(
    ("detections", "strict", "lenient"),
    [
        ([], 0, 0),
        ([(94, 100)], 1, 1),  # 5 px from the first lesion's edge
        ([(93.9, 100)], 0, 1),
        ([(97, 100), (98, 100)], 1, 2),  # a lesion is found once
        ([(104, 100)], 1, 1),  # a detection finds one lesion
        ([(103.5, 100), (97, 100)], 2, 2),  # the first gives way, and takes the farther lesion
        ([(100, 203)], 0, 1),
        ([(100, 204)], 0, 0),
    ],
)
def test_matches_worked_out_by_hand(detections, strict, lenient):
    truth, points = lesions_at((100, 100), (108, 100)), np.reshape(detections, (-1, 2))
    assert (truth.strict_hits(points), truth.lenient_hits(points)) == (strict, lenient)


def test_an_image_without_lesions_gives_no_hit():
    truth, points = lesions_at(), np.array([[5.0, 5.0]])
    assert (truth.strict_hits(points), truth.lenient_hits(points)) == (0, 0)


def test_a_lesion_is_leniently_found_by_any_pixel_in_reach():
    plane = np.zeros((512, 512), np.float32)
    plane[50, 100], plane[100, 100] = 3, 9  # 100 px and 142 px from the first lesion
    assert lesions_at((100, 100), (900, 900)).lenient_scores(plane, FRAME).tolist() == [3, 0]


def test_curve_areas_worked_out_by_hand():
    # Ten lesions on two images. False detections an image: 0, 1 and 8.
    curve = matching.froc_curve(np.array([2, 6, 6]), np.array([2, 8, 22]), 10, 2)
    assert matching.froc(curve) == pytest.approx((0.25 + 0.3 + 0.4 + 4 * 0.6) / 7)
    area = matching.lenient_area(np.array([4, 10]), np.array([3, 5]), np.array([3, 10]), 10)
    assert area == pytest.approx(0.4 * 1 + 0.6 * 0.5)


def test_grading_metrics_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    truth, weights = random.integers(5, size=(2, 200)).astype(float)
    grades = (truth + random.normal(0, 1, 200)).round().clip(0, 4)
    assert grading_scores.quadratic_kappa(truth, grades, weights) == pytest.approx(
        metrics.cohen_kappa_score(truth, grades, weights="quadratic", sample_weight=weights)
    )
    assert grading_scores.auroc(1.0 * (truth > 1), grades, weights) == pytest.approx(
        metrics.roc_auc_score(truth > 1, grades, sample_weight=weights)
    )


def test_intervals_resample_patients_not_images():
    values = np.repeat(np.arange(100) % 2, 4).astype(float)

    def width(patients):
        figure = measure(lambda weights: share(values, weights), patients)
        return figure.high - figure.low

    assert width(np.arange(400)) == pytest.approx(2 * 1.96 * 0.5 / 20, rel=0.1)
    assert width(np.arange(400) // 4) == pytest.approx(2 * 1.96 * 0.5 / 10, rel=0.1)


def test_a_perfect_small_sample_is_not_certain():
    figure = measure_share(np.array([1, 1, np.nan]), ["a", "b", "c"])
    assert (figure.low, figure.high) == pytest.approx((0.158, 1), abs=1e-3)


def test_the_best_cut_lies_just_under_the_lesions_scores():
    scores = 1 / (1 + np.exp(-np.array([-6, -5, -3, -2, -2], np.float32)))
    counts = count_pixels(scores, np.array([0, 0, 1, 1, 0], bool))
    f1, cut = best_cut(counts)
    assert f1 == pytest.approx(0.8) and -3.01 < cut <= -3
