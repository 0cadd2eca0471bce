from concurrent.futures import ThreadPoolExecutor

import pytest
from tripletide import Space

HOURS = "urn:tripletide:field:hours"
LONGEST = f"SELECT ?entry {{ ?entry <{HOURS}> ?hours GRAPH ?context {{ [] <{HOURS}> ?most }} FILTER (?hours <= ?most) }} ORDER BY DESC(?hours)"


def test_entries_are_chosen_by_meaning_and_last(tmp_path):
    with Space(tmp_path) as space:
        space.create(
            "jobs", ontology="<urn:Leak> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <urn:Urgent> ."
        )
        space.write("jobs", "<urn:tap> a <urn:Leak> .", key="tap")
        space.write("jobs", [{"hours": hours} for hours in [1, 9, 4]])
    with Space(tmp_path) as space:
        assert [entry.key for entry in space.read("jobs", type="urn:Urgent")] == ["tap"]
        assert space.take("jobs", LONGEST, context={"hours": 5})[0].values(HOURS) == [4]
        assert (space.take("jobs", key="absent", timeout=0.01), space.test("jobs")) == ([], 3)
        with pytest.raises(TypeError, match="lable"):
            space.take("jobs", lable="x")


def test_an_exception_rolls_a_transaction_back():
    with Space() as space:
        space.create("jobs")
        space.write("jobs", {"hours": 1})
        with pytest.raises(ZeroDivisionError), space.transaction() as within:
            len(within.take("jobs")) / 0
        with space.transaction() as within:
            assert within.delete("jobs") == 1
        assert space.test("jobs") == 0


def test_threads_take_each_entry_once():
    with Space() as space, ThreadPoolExecutor(4) as agents:
        space.create("jobs", durable=False)
        taken = agents.map(lambda _: space.take("jobs", timeout=None)[0].values(HOURS)[0], range(40))
        space.write("jobs", [{"hours": hours} for hours in range(40)])
        assert sorted(taken) == list(range(40))
