"""What bgs assumes about other libraries beyond their documentation. A failure here follows an upgrade."""

import os
import subprocess
import sys

import psutil
import pytest
from distributed import Client, LocalCluster
from tornado import web

from bgs import internals
from bgs.location import Location
from tests.review.pages import fetch


class Address(web.RequestHandler):
    def get(self):
        self.write({"here": internals.local_address(self.request)})


@pytest.fixture
def cluster():
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options = {"dashboard": False, "http_prefix": "/at"}
    with LocalCluster(n_workers=0, processes=False, scheduler_kwargs=options, **loopback) as started:
        yield started


def test_the_machines_limits():
    assert 1 <= internals.cpu_count() <= os.cpu_count()
    assert 1 << 28 < internals.memory_limit() <= psutil.virtual_memory().total


def test_a_bucket_can_be_listed_a_page_at_a_time(s3):
    bucket = Location.parse(s3)
    for name in "ab":
        (bucket / name).write(b"")
    page = internals.list_s3_objects(bucket.fs, Bucket=bucket.path, MaxKeys=1)
    assert [item["Key"] for item in page["Contents"]] == ["a"]
    assert page["NextContinuationToken"]


def test_a_new_process_inherits_the_configuration():
    environment = os.environ | internals.config_environment({"bgs": {"key": "two\nlines"}})
    command = [sys.executable, "-c", "import dask; print(dask.config.get('bgs.key'))"]
    assert subprocess.check_output(command, env=environment, text=True) == "two\nlines\n"


def test_routes_come_in_the_order_added_with_dasks_between(cluster):
    scheduler, link = cluster.scheduler, cluster.dashboard_link.removesuffix("status")
    assert internals.dashboard_prefixes(scheduler) == ["/at"]
    internals.fallback_applications(scheduler).append(web.Application([("/.*", Address)]))
    assert fetch(link, "at/health")[1] == b"ok"
    assert fetch(link, "other")[1] == {"here": "127.0.0.1"}
    internals.add_routes(scheduler, [("/at/health", Address)])
    internals.add_routes(scheduler, [("/.*", web.ErrorHandler, {"status_code": 403})])
    assert fetch(link, "at/health")[1] == {"here": "127.0.0.1"}


def test_dasks_pages_can_be_added_later_and_given_a_link(cluster):
    async def load():
        internals.load_dashboard(cluster.scheduler)
        internals.add_navigation_link(cluster.scheduler, "extra")

    assert fetch(cluster.dashboard_link, "")[0] == 404
    cluster.sync(load)
    assert b'href="extra"' in fetch(cluster.dashboard_link, "")[1]


def test_a_client_can_call_a_handler_of_ours(cluster):
    internals.add_scheduler_handler(cluster.scheduler, "double", lambda number: 2 * number)
    with Client(cluster, set_as_default=False) as client:
        assert internals.call_scheduler(client, "double", number=4).result(30) == 8
