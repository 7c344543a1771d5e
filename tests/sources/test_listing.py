import os
from datetime import date

import pytest

from screening.errors import UsageError
from screening.sources.identity import Identity
from screening.sources.listing import list_source
from screening.sources.name_pattern import NamePattern
from screening.storage.stores import Stores

NAMES = ["a.jpg", "2023/b.JPG", "2024/c.png", "2024/deep/c.png", "[1]/_d ?#%.heic", "IM0001"]
NOISE = ["Thumbs.db", "._a.jpg", "a.XML", "e.jpg.part", "@eaDir/a.jpg"]
RESULTS = ["out/screening-results.json", "out/report/a.png", "out/staging/draft"]


def touch(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"x")


def names(listing, root):
    return sorted(path.removeprefix(f"{root}/") for path in listing.files["path"].to_pylist())


@pytest.fixture(params=["disk", "s3"])
def root(request, tmp_path):
    if request.param == "disk":
        touch(tmp_path, NAMES + NOISE + RESULTS)
        return str(tmp_path)
    bucket = request.getfixturevalue("bucket")
    request.getfixturevalue("s3").pipe({f"{bucket}/{n}": b"x" for n in NAMES + NOISE + RESULTS})
    return bucket


def test_a_folder_gives_all_but_known_noise_and_results(root):
    listing = list_source(f"{root}/")
    assert names(listing, root) == sorted(NAMES)
    assert listing.skipped == len(NOISE)


def test_files_subfolders_and_globs(root):
    expected = {
        "a.jpg": ["a.jpg"],
        "[1]": ["[1]/_d ?#%.heic"],
        "**/*.png": ["2024/c.png", "2024/deep/c.png"],
        "*/*.png": ["2024/c.png"],
        "202?": ["2023/b.JPG", "2024/c.png", "2024/deep/c.png"],
    }
    assert {each: names(list_source(f"{root}/{each}"), root) for each in expected} == expected


@pytest.mark.parametrize("source", ["nowhere", "*.tiff", "nowhere/*.jpg", "m.csv", "a.XML"])
def test_a_source_without_images_is_a_wrong_call(root, source):
    with pytest.raises(UsageError):
        list_source(f"{root}/{source}")


def test_an_empty_folder_may_be_allowed_but_a_missing_one_not(tmp_path):
    assert len(list_source(tmp_path, allow_empty=True).files) == 0
    with pytest.raises(UsageError, match="There is no"):
        list_source(tmp_path / "share", allow_empty=True)


def test_links_are_followed_once_and_loops_end(tmp_path):
    touch(tmp_path, ["in/real/a.jpg", "elsewhere/b.jpg", "private.jpg"])
    links = {"alias": "real", "real/loop": "..", "up": "..", "more": "../elsewhere"}
    for name, target in (links | {"dead.jpg": "gone", "self": "self"}).items():
        (tmp_path / "in" / name).symlink_to(target)
    os.mkfifo(tmp_path / "in/pipe")
    files = list_source(tmp_path / "in").files.to_pylist()
    assert {row["path"].removeprefix(f"{tmp_path}/in/"): row["fault"] for row in files} == {
        "real/a.jpg": None,
        "more/b.jpg": None,
        "dead.jpg": "missing",
        "self": "missing",
    }


def test_a_name_that_is_not_utf8_can_be_read_by_its_path(tmp_path):
    touch(tmp_path, [os.fsdecode(b"caf\xe9.jpg")])
    (path,) = list_source(tmp_path).files["path"].to_pylist()
    assert path == f"{tmp_path}/caf\\xe9.jpg"
    assert Stores().read(path) == b"x"


def test_a_manifest_spells_paths_as_the_folder_does(tmp_path):
    touch(tmp_path, ["real/1_L.jpg", "real/2_R.jpg", "real/x.jpg"])
    (tmp_path / "link").symlink_to("real")
    manifest = tmp_path / "link/m.csv"
    manifest.write_text(f"path,patient_id\n1_L.jpg,A\n{tmp_path}/link/2_R.jpg,\nx.jpg,\n")
    listing = list_source(manifest, name_pattern="{patient_id}_{eye}")
    assert listing.files["path"] == list_source(tmp_path / "real").files["path"]
    assert listing.files["patient_id"].to_pylist() == ["A", "2", None]
    assert listing.files["eye"].to_pylist() == ["left", "right", None]
    assert listing.unmatched == 1


def test_a_manifest_whose_files_are_all_gone_is_refused(tmp_path):
    (tmp_path / "m.csv").write_text("path\nshare/a.jpg\n")
    with pytest.raises(UsageError, match="mounted"):
        list_source(tmp_path / "m.csv")


@pytest.mark.parametrize(
    ("pattern", "path", "identity"),
    [
        ("{patient_id}_{eye}", "/a/10_left.jpeg", Identity("10", "left")),
        ("{patient_id}_{eye}", "/a/P_007_OD.JPG", Identity("P_007", "right")),
        ("{patient_id}_{eye}.png", "/a/1_l.png", Identity("1", "left")),
        ("{patient_id}_{eye}*", "/a/1_retake.jpg", None),
        ("{patient_id}", "/a/1.2.840", Identity("1.2.840")),
        ("{patient_id}/{taken_on}_*", "/a/07/20240203_1", Identity("07", None, date(2024, 2, 3))),
        ("{taken_on}", "/a/20241350.jpg", None),
    ],
)
def test_name_patterns(pattern, path, identity):
    assert NamePattern(pattern).identify(path) == identity


@pytest.mark.parametrize("pattern", ["{patient}_{eye}", "plain", "{eye}{eye}"])
def test_a_wrong_pattern_is_refused(pattern):
    with pytest.raises(UsageError, match="patient_id"):
        NamePattern(pattern)
