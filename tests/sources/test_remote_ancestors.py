"""Merges and refreshes across machines, where applies and excludes change what each side has."""

import pytest
from harness.repository import Repository
from harness.trees import LINES, texts

FILES = {"a": LINES, "b": "b\n", "d/c": "c\n"}


class Pair:
    """The machine `here` has `base` of a folder, and `there` has its published fork `try`."""

    def __init__(self, machines, remote, is_repository):
        self.here, self.there = machines(), machines()
        self.base_ref, self.try_ref = f"{remote}#base", f"{remote}#try"
        if is_repository:
            Repository.init(self.here.project, FILES)
        self.here.create("base", FILES)

    def start(self, *flags):
        self.publish_base(*flags)
        self.there.sandfs("fork", self.base_ref, "try")
        return self.here, self.there

    def publish_base(self, *flags):
        self.here.publish("base", self.base_ref, *flags)

    def merge_try(self, *flags):
        self.there.publish("try", self.try_ref, *flags)
        return self.here.output("merge", "base", self.try_ref)


@pytest.fixture(params=[False, True], ids=["folder", "repository"])
def pair(request, machines, remote):
    return Pair(machines, remote, request.param)


@pytest.mark.parametrize("where", ["another machine", "published here", "never published"])
def test_a_merge_does_not_take_back_what_was_applied(pair, where):
    here, there = pair.start()
    if where != "another machine":
        there = pair.there = here
        here.sandfs("fork", "base", "try")
    there.sh("sed -i s/five/FIVE/ a", "try")
    here.sh("sed -i s/one/ONE/ a; echo new > n", "base")
    here.sandfs("apply", "base")
    if where == "never published":
        here.sandfs("merge", "try", "base")
        here.sandfs("merge", "base", "try")
    else:
        pair.publish_base()
        there.sandfs("merge", "try", pair.base_ref)
        pair.merge_try()
    here.sandfs("apply", "base")
    assert texts(here.project) == FILES | {"a": "ONE\ntwo\nthree\nfour\nFIVE\n", "n": "new\n"}


def test_a_fork_cannot_publish_over_applied_work_that_it_lacks(pair):
    here, there = pair.start()
    here.sh("echo applied > b", "base")
    here.sandfs("apply", "base")
    pair.publish_base()
    there.sh("echo own > d/c", "try")
    there.sandfs("merge", "try", pair.base_ref)
    assert "refresh to it" in there.error("publish", "try", pair.base_ref, status=3)
    there.sandfs("refresh", "try")
    there.publish("try", pair.base_ref)
    assert here.texts(pair.base_ref) == FILES | {"b": "applied\n", "d/c": "own\n"}


def test_a_refresh_does_not_bring_back_what_the_fork_has_discarded(pair):
    here, there = pair.start()
    there.sh("echo bad > b; echo x > junk", "try")
    pair.merge_try()
    here.sh("echo later > d/c", "base")
    pair.publish_base()
    there.sh("echo b > b; rm junk", "try")
    assert there.output("refresh", "try") == "M d/c\n"
    assert there.texts("try") == FILES | {"d/c": "later\n"}


def test_what_one_publish_excluded_comes_with_the_next(pair):
    here, there = pair.start()
    there.sh("rm b; echo edited > d/c; echo six >> a", "try")
    assert pair.merge_try("--exclude", "b", "--exclude", "d") == "M a\n"
    assert pair.merge_try() == "D b\nM d/c\n"
    assert here.texts("base") == {"a": LINES + "six\n", "d/c": "edited\n"}


def test_a_fork_can_delete_its_own_file_under_an_excluded_glob(pair):
    _, there = pair.start("--exclude", "*.log")
    there.sh("echo text > x.log", "try")
    assert pair.merge_try() == "A x.log\n"
    there.sh("rm x.log", "try")
    assert pair.merge_try() == "D x.log\n"


def test_a_refresh_makes_no_change_of_what_is_excluded_or_no_longer_is(pair):
    _, there = pair.start("--exclude", "/b")
    pair.publish_base("--exclude", "d")
    assert there.output("refresh", "try") == "A b\n"
    assert there.changes("try") == [] and there.texts("try") == FILES
    assert pair.merge_try() == ""


def test_a_result_in_another_remote_is_not_merged_from_the_wrong_state(pair, remote):
    pair.here.sh("echo draft > b", "base")
    here, there = pair.start()
    here.sh("echo b > b", "base")
    there.sh("echo six >> a", "try")
    there.publish("try", f"{remote}-2#try")
    assert "that it was forked from" in here.error("merge", "base", f"{remote}-2#try")
    assert here.json("gc", f"{remote}-2", "--grace", "0s")["warnings"] == []
    there.sandfs("fork", f"{remote}-2#try", "back")
    there.publish("back", pair.try_ref)
    assert here.output("merge", "base", pair.try_ref) == "M a\n"


@pytest.mark.parametrize("scripts", [("chmod 755 b", "rm b"), ("rm b", "chmod 755 b")])
def test_a_change_of_mode_conflicts_with_a_deletion(pair, scripts):
    _, there = pair.start()
    there.sandfs("fork", "try", "other")
    for name, script in zip(["try", "other"], scripts):
        there.sh(script, name)
    assert there.output("merge", "try", "other", status=3) == "C b\n"
