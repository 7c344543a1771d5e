import cv2
import numpy as np
import pytest
import skimage.data

from screening import screen_image
from screening.evaluation.worsen import WAYS
from tests.pictures import diseased, healthy


def in_a_disc(picture):
    picture = cv2.resize(picture, (900, 900))
    return picture * cv2.circle(np.zeros((900, 900, 1), np.uint8), (450, 450), 440, 1, -1)


def document():
    page = np.full((1400, 1000, 3), 250, np.uint8)
    for y in range(100, 1300, 40):
        cv2.putText(page, "Referral letter, page one of two", (60, y), 0, 1.6, (20, 20, 20), 2)
    return page


def oct_scan():
    depth = np.arange(500)[:, None] - 30 * np.cos(np.arange(1000) / 160)
    layers = sum(np.exp(-(((depth - center) / 9) ** 2)) for center in (200, 240, 300, 320))
    return (np.random.default_rng(0).gamma(4, 6 + 40 * layers)).clip(0, 255).astype(np.uint8)


def half_hidden():
    return healthy() * (np.arange(1411) > 700)[:, None, None]


UNFIT = {
    "cat": (lambda: cv2.resize(skimage.data.chelsea(), None, fx=3, fy=3), "not_fundus"),
    "cat in a disc": (lambda: in_a_disc(skimage.data.chelsea()), "not_fundus"),
    "cat's eye": (lambda: in_a_disc(skimage.data.chelsea()[60:170, 115:225]), "not_fundus"),
    "coffee": (skimage.data.coffee, "not_fundus"),
    "astronaut": (skimage.data.astronaut, "not_fundus"),
    "tissue in a disc": (lambda: in_a_disc(skimage.data.immunohistochemistry()), "no_landmarks"),
    "document": (document, "not_fundus"),
    "OCT": (oct_scan, "not_fundus"),
    "blank disc": (lambda: in_a_disc(np.full((9, 9, 3), (190, 80, 40), np.uint8)), "not_fundus"),
    "black": (lambda: healthy() * 0, "not_fundus"),
    "grey": (lambda: healthy()[..., 1], "monochrome"),
    "red-free": (lambda: healthy() * np.uint8([0, 1, 0]), "monochrome"),
    "red and blue swapped": (lambda: healthy()[..., ::-1], "swapped_colors"),
    "a crop of the disc": (lambda: healthy()[420:880, 30:490], "narrow_field"),
    "the periphery": (lambda: in_a_disc(healthy()[380:1020, 800:1370]), "no_landmarks"),
    "small": (lambda: WAYS["300 px"](healthy()), "too_small"),
    "dark": (lambda: WAYS["brightness / 12"](healthy()), "too_dark"),
    "bright": (lambda: WAYS["brightness x 3.5"](healthy()), "overexposed"),
    "blurred": (lambda: WAYS["blur 0.8%"](healthy()), "blurred"),
    "soft": (lambda: WAYS["blur 0.2%"](healthy()), "blurred"),
    "hazy": (lambda: WAYS["haze"](healthy()), "blurred"),
    "both eyes": (lambda: np.hstack([healthy(), diseased()]), "several_retinas"),
    "both eyes, touching": (
        lambda: np.hstack([healthy()[:, 30:-30], diseased()[:, 30:-30]]),
        "too_little_retina",
    ),
    "half hidden": (half_hidden, "too_little_retina"),
}


@pytest.mark.parametrize("name", UNFIT)
def test_an_unfit_picture_gets_its_reason_and_no_decision(name):
    picture, reason = UNFIT[name]
    row = screen_image(picture()).summary
    assert (row["status"], row["action"], row["reason"]) == ("ungradable", "recapture", reason)
    assert row["referable"] is row["referral_score"] is row["quality_score"] is None


@pytest.mark.parametrize("way", WAYS)
def test_a_worsened_diseased_retina_is_not_cleared(way):
    assert screen_image(WAYS[way](diseased())).summary["action"] != "clear"


def test_it_takes_a_better_picture_to_clear_than_to_refer():
    def action(pixels):
        return screen_image(WAYS["a third hidden"](pixels)).summary["action"]

    assert (action(diseased()), action(healthy())) == ("refer", "recapture")


def test_quality_falls_with_blur():
    sharp, soft = (screen_image(p).summary for p in (diseased(), WAYS["blur 0.2%"](diseased())))
    assert sharp["quality_score"] > soft["quality_score"]


def test_a_squashed_field_that_is_cut_too_is_whole():
    squashed = cv2.resize(healthy()[150:-150], (900, 900), interpolation=cv2.INTER_AREA)
    assert screen_image(np.pad(squashed, ((4, 4), (4, 4), (0, 0)))).summary["status"] == "ok"
