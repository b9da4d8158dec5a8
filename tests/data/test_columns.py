import warnings
from decimal import Decimal
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pycox_isf.data.columns import Columns, standardise

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "age": RNG.integers(20, 90, 200).astype(float),
        "smoker": RNG.integers(0, 2, 200).astype(float),
        "site": RNG.choice(["Zürich", "NA", "007"], 200).astype(object),
    }
)

DATE_FORMS = ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%y %H:%M", "%d%b%y", "%A %B %d, %Y", "%b-%y", "%Y-%m"]


def matrix(table, new=None):
    return Columns.fit(table).transform(table if new is None else new)


@pytest.mark.parametrize(
    "table",
    [
        CLEAN.astype({"age": "Int64", "smoker": "boolean", "site": "category"}),
        CLEAN.astype({"age": "uint8", "smoker": bool, "site": "string"}),
        CLEAN.astype(object),
        CLEAN.to_numpy(),
        CLEAN.assign(age=CLEAN.age * 1e-12, smoker=CLEAN.smoker + 1),
        CLEAN.assign(age=CLEAN.age * 1e3 + 1e12),
        CLEAN.assign(constant=3, empty=np.nan, word="same", site=CLEAN.site + " "),
    ],
)
def test_any_dress_gives_the_clean_matrix(table):
    np.testing.assert_allclose(matrix(table), matrix(CLEAN), atol=1e-5)


def test_an_outlier_does_not_flatten_the_rest():
    wild = CLEAN.assign(age=np.r_[1e15, CLEAN.age[1:]])
    assert matrix(wild)[1:, 0].std() > 0.6
    assert abs(matrix(wild)).max() <= 10


def test_gaps_are_filled_and_flagged():
    holed = CLEAN[["age"]].astype("Float64").mask(CLEAN.smoker == 1, axis=0)
    filled, flag, _ = matrix(holed).T
    np.testing.assert_array_equal(flag, CLEAN.smoker)
    assert len(set(filled[flag == 1])) == 1


def test_an_unseen_level_is_the_average_row():
    with pytest.warns(UserWarning, match="'site'.*'Oslo'.* 2 of 2 rows"):
        found = matrix(CLEAN[["site"]], pd.DataFrame({"site": ["Oslo", None]}))
    np.testing.assert_allclose(found, [matrix(CLEAN[["site"]]).mean(0)] * 2, atol=1e-6)


def test_codes_keep_their_level_when_a_gap_makes_them_floats():
    codes = pd.DataFrame({"stage": pd.Categorical([1, 2, 3] * 5)})
    with pytest.warns(UserWarning, match="a gap"):
        assert matrix(codes, pd.DataFrame({"stage": [2.0, np.nan]}))[0].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("name", "recode"),
    [
        ("site", lambda c: c.str[1]),
        ("smoker", lambda c: c * 100 + 100),
        ("age", lambda c: c * 12),
        ("age", lambda c: c * 365),
        ("age", lambda c: c / 18),
    ],
)
def test_a_column_in_another_coding_is_refused(name, recode):
    with pytest.raises(ValueError, match=f"'{name}'.* training"):
        matrix(CLEAN, CLEAN.assign(**{name: recode(CLEAN[name])}))


@pytest.mark.parametrize("sentinel", [-99, -9, 999])
def test_a_sentinel_is_pointed_out(sentinel):
    marked = CLEAN.assign(age=CLEAN.age.mask(CLEAN.index < 5, sentinel))
    for table, new in (CLEAN, marked), (CLEAN, marked[:5]), (marked, CLEAN):
        with pytest.warns(UserWarning, match=f"'age'.*{sentinel}.*NaN"):
            matrix(table, new)


@pytest.mark.parametrize(
    "column", [lambda s: s, lambda s: s.map("P{}".format), lambda s: pd.Categorical(s + 1)]
)
def test_the_subjects_id_is_no_feature(column):
    subjects = np.arange(30).repeat(15)
    with pytest.raises(ValueError, match="'record'.*ID"):
        Columns.fit(pd.DataFrame({"record": column(pd.Series(subjects))}), subjects=subjects)


@pytest.mark.parametrize(
    "levels",
    [
        ["May", "June"],
        ["10-19", "20-29"],
        ["SEPT9", "OCT4"],
        ["1.2.10", "1.3.11", "2.1.12"],
        [*ascii_lowercase],
    ],
)
def test_categories_are_taken_for_nothing_else(levels):
    table = pd.DataFrame({"kind": np.random.default_rng(0).choice(levels, 200)})
    assert matrix(table).shape == (200, len(levels))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.date_range("2020", periods=200), "dates.*Replace it"),
        (pd.date_range("2020", periods=200).date, "dates"),
        *[(pd.date_range("2020", periods=200).strftime(form), "dates") for form in DATE_FORMS],
        (np.repeat([f"P{i}" for i in range(25)], 8), "like an ID"),
        (RNG.choice([f"P{i}" for i in range(70)], 200), "like an ID"),
        ([f"P{i}" for i in range(200)], "like an ID. Drop it"),
        (CLEAN.age.astype(str), "pd.to_numeric"),
        (np.r_[np.ones(199), np.inf], "infinite in row 199"),
    ],
)
def test_columns_that_need_a_decision(column, message):
    with pytest.raises((TypeError, ValueError), match=f"'odd'.*{message}"):
        Columns.fit(CLEAN.assign(odd=column))


@pytest.mark.parametrize(
    ("fitted", "new"),
    [(["01", "02"], [1, 2]), ([False, True], [0, 1]), (["no", "yes"], ["No", "YES"])],
)
def test_another_spelling_finds_its_level(fitted, new):
    table = pd.DataFrame({("a", "b"): pd.Categorical(fitted)})
    np.testing.assert_array_equal(matrix(table, pd.DataFrame({("a", "b"): new})), np.eye(2))


def test_later_calendar_years_are_no_other_unit():
    with pytest.warns(UserWarning, match="'year' ran from 2000 to 2004"):
        found = matrix(
            pd.DataFrame({"year": range(2000, 2005)}), pd.DataFrame({"year": range(2010, 2025)})
        )
    assert (np.diff(found[:, 0]) > 0).all()


def test_peers_get_columns_of_full_rank():
    found, _ = standardise(CLEAN, CLEAN)
    assert np.linalg.matrix_rank(found) == found.shape[1] == 4


def test_a_lone_value_is_judged_by_the_columns_own_tail(rng):
    table = pd.DataFrame({"age": rng.normal(55, 10, 500), "marker": rng.lognormal(0, 2, 500)})
    columns = Columns.fit(table)
    columns.transform(pd.DataFrame({"age": [105], "marker": [10 * table.marker.max()]}))
    with pytest.warns(UserWarning, match="'age' ran from"):
        columns.transform(pd.DataFrame({"age": [58 * 12], "marker": [1.0]}))


@pytest.mark.parametrize(
    "new",
    [
        CLEAN[:12].assign(age=np.linspace(12, 16, 12)),
        CLEAN[:12].assign(age=np.linspace(150, 170, 12)),
        CLEAN.assign(smoker=np.r_[2, np.zeros(199)]),
        CLEAN.assign(smoker=CLEAN.smoker + 1),
        CLEAN[:12].assign(site="Oslo"),
        CLEAN[:12].assign(site=["NA", *"abcdefghijk"]),
    ],
)
def test_extrapolation_warns_and_does_not_depend_on_the_batch(new):
    with pytest.warns(UserWarning, match="training"):
        whole = matrix(CLEAN, new)
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_array_equal(
            whole[:3], [matrix(CLEAN, new[k : k + 1])[0] for k in range(3)]
        )


def test_a_share_between_a_flags_values_is_fair():
    assert matrix(CLEAN[["smoker"]], pd.DataFrame({"smoker": [0.05, *[0] * 20]}))[0] > 0


def test_a_life_tables_few_rows_for_each_level_are_no_ids():
    table = pd.DataFrame({"region": [f"R{k}" for k in range(40)] * 2})
    assert len(Columns.fit(table, counts=np.full(80, 500)).levels["region"].common) == 40


def test_arrows_decimals_and_views_of_text():
    holed = CLEAN.mask(np.arange(200)[:, None] == [0, 1, 2])
    ages = [None if np.isnan(age) else Decimal(age) for age in holed.age]
    sites = pa.array(holed.site, pa.string(), from_pandas=True).cast(pa.string_view())
    table = pa.table({"age": ages, "smoker": holed.smoker, "site": sites})
    np.testing.assert_array_equal(
        matrix(table.to_pandas(types_mapper=pd.ArrowDtype)), matrix(holed)
    )
