import pyarrow.parquet as pq

from screening import query_results, screen_archive, write_report
from screening.query.answers import export
from tests.pictures import diseased, encode
from tests.query.made_up import image, store_run


def test_results_on_s3_are_queried_and_exported(bucket, s3):
    output = store_run(f"{bucket}/it's [1]", [image("refer", "1"), image("clear", "2")])
    s3.pipe_file(f"{output}/images/.hidden.parquet", b"not a part")
    sql = "SELECT patient_id, action FROM patients, runs ORDER BY 1"
    answer = query_results(output, sql)
    assert answer["action"].to_pylist() == ["refer", "incomplete"]
    assert export(output, sql, f"{bucket}/answer.parquet") == 2
    with s3.open(f"{bucket}/answer.parquet") as file:
        assert pq.read_table(file).to_pylist() == answer.to_pylist()


def test_an_archive_on_s3_gets_its_report_there_or_on_a_disk(bucket, s3, tmp_path):
    s3.pipe_file(f"{bucket}/archive/a #1.jpg", encode(diseased()))
    screen_archive(f"{bucket}/archive", f"{bucket}/results", ray=False)
    assert write_report(f"{bucket}/results").index == f"{bucket}/results/report/index.html"
    assert write_report(f"{bucket}/results", to=tmp_path).lost == 0
    local = sorted(str(file.relative_to(tmp_path)) for file in tmp_path.rglob("*.*"))
    assert local == sorted(
        key.partition("/report/")[2] for key in s3.find(f"{bucket}/results/report")
    )
    assert any(name.endswith(".hemorrhage.png") for name in local)
