import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import sklearn.decomposition
import sklearn.mixture

from phasefit.cli import main
from tests.mining.samples import blobs


@pytest.fixture
def mine(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(blobs(), columns=["a", "b", "größe"]).assign(kind="text")
    frame.to_csv("t.csv", sep=";", decimal=",", index=False)
    frame.to_parquet("t.parquet")
    np.save("t.npy", blobs())

    def mine(line):
        monkeypatch.setattr("sys.argv", ["phasefit", "mine", *line.split(), "--device", "cpu"])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, capsys.readouterr()

    return mine


@pytest.mark.parametrize("file", ["t.csv", "t.parquet", "t.npy"])
def test_kmeans_labels_every_row_of_any_format(mine, file):
    status, printed = mine(f"kmeans {file} -k 4 -o labels.csv")
    expected = sklearn.cluster.KMeans(4, random_state=0).fit(blobs())
    assert status == 0
    assert f"600 rows, 3 columns; inertia {expected.inertia_:.8g}" in printed.out
    assert ("left out: 'kind'" in printed.err) == (file != "t.npy")
    np.testing.assert_array_equal(pd.read_csv("labels.csv")["label"], expected.labels_)


def test_em_and_pca_write_labels_and_scores(mine):
    mine("em t.csv -k 4 --covariance diag -o labels.parquet")
    expected = sklearn.mixture.GaussianMixture(4, covariance_type="diag", random_state=0)
    assert pd.read_parquet("labels.parquet")["label"].tolist() == list(
        expected.fit_predict(blobs())
    )
    _, printed = mine("pca t.csv -c Größe -c a -o scores.npy")
    assert printed.out.splitlines()[1].split() == ["variance", "share", "größe", "a"]
    expected = sklearn.decomposition.PCA().fit_transform(blobs()[:, [2, 0]])
    np.testing.assert_allclose(np.load("scores.npy"), expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("kmeans absent.csv", "absent.csv does not exist"),
        ("kmeans t.csv -k 601", "t.csv: n_samples=600 should be >= n_clusters=601"),
        ("pca t.csv -o t.csv", "t.csv is the input"),
        ("pca t.csv -o out.xlsx", "must end in one of"),
        ("dbscan t.csv", "Choose from em, kmeans, pca, or name your own"),
        ("em t.csv --covariance round", "'round'"),
    ],
)
def test_a_mistake_gets_one_message(mine, line, message):
    assert message in mine(line)[0]


OWN = """
import numpy as np
import phasefit

@phasefit.reduction
def total(matrix, column):
    found = 0.0
    for row in range(matrix.shape[0]):
        found += matrix[row, column]
    return found

def largest(matrix, components):
    return {"top": np.sort(matrix)[:, -components:], "overall": matrix.max()}
"""


def test_a_users_own_algorithm_runs_like_ours(mine, tmp_path, monkeypatch):
    (tmp_path / "own_mining.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)
    _, printed = mine("own_mining:total t.npy --option column=1")
    assert float(printed.out.split()[-1]) == pytest.approx(blobs()[:, 1].sum())
    assert "missing a required argument: 'column'" in mine("own_mining:total t.npy")[0]
    assert "no option 'seed'" in mine("own_mining:total t.npy --seed 1")[0]
    mine("own_mining:largest t.npy -k 2 -o top.csv")
    np.testing.assert_allclose(pd.read_csv("top.csv"), np.sort(blobs())[:, 1:])
