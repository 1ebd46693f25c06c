"""Finding a bucket's region, and taking keys and settings from `AWS_PROFILE`."""

import os
import re

import pytest
import s3_server
from harness.trees import PROJECT, Executable, fill
from loopback import Proxy
from s3_server import ACCESS_KEY, SECRET_KEY

KEYS = f"aws_access_key_id = {ACCESS_KEY}\naws_secret_access_key={SECRET_KEY}\n"
EXPORTED = f"AWS_ACCESS_KEY_ID={ACCESS_KEY}\nAWS_SECRET_ACCESS_KEY={SECRET_KEY}\n"


def region_of(request):
    return re.search(r"/\d{8}/([^/]+)/s3/", request.headers["Authorization"])[1]


class Regional(Proxy):
    """Refuses a request that is signed for another region, and names its own."""

    def __init__(self, endpoint, status):
        super().__init__(endpoint)
        self.status, self.named = status, s3_server.REGION

    def answer(self, request):
        if region_of(request) == s3_server.REGION:
            return super().answer(request)
        return self.status, {"x-amz-bucket-region": self.named, "Content-Length": "0"}, []


@pytest.mark.parametrize("status", [301, 400])
def test_the_server_names_the_region(box, bucket, s3, status):
    bucket.put(PROJECT)
    with Regional(s3.meta.endpoint_url, status) as server:
        box.set(AWS_ENDPOINT_URL=server.url, AWS_REGION="mars-north-1")
        box.create(bucket.url)
        assert box.texts() == PROJECT
        assert [region_of(it) for it in server.take()].count("mars-north-1") == 1
        box.stop_daemon()
        box.sh("mkdir empty; echo new > new")
        box.sandfs("apply", "ws")
    assert bucket.get("new") == b"new\n"
    assert bucket.get("empty/") == b""


def test_a_region_that_could_change_the_host_is_not_taken(box, bucket, s3):
    with Regional(s3.meta.endpoint_url, 301) as server:
        server.named = "x.invalid"
        box.set(AWS_ENDPOINT_URL=server.url, AWS_REGION="mars-north-1")
        assert "region" in box.error("create", "ws", bucket.url)
        assert {region_of(it) for it in server.take()} == {"mars-north-1"}


@pytest.fixture
def profile(box, bucket):
    """Selects the profile `dev` in place of keys, and puts a stand-in for `aws` first on PATH."""
    bucket.put(PROJECT)
    for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"]:
        box.monkeypatch.delenv(name)
    script = f'#!/bin/sh\necho "$AWS_PROFILE $*" >> {box.dir}/calls\n. {box.dir}/answer\n'
    fill(box.dir, {"bin/aws": Executable(script), "answer": "exit 9"})
    box.set(AWS_PROFILE="dev", PATH=f"{box.dir}/bin:{os.environ['PATH']}")


@pytest.mark.usefixtures("profile")
def test_keys_and_the_region_come_from_the_profile_and_are_never_saved(box, bucket):
    config = "[default]\nregion = wrong\n# [profile dev]\n[profile  dev] ; mine\nregion = moon-1\n"
    config += "s3 =\n  region = nested\n"
    others = "[default]\naws_access_key_id = wrong\n"
    credentials = f"\ufeff[dev]\n{KEYS}\n{others}".replace("\n", "\r\n")
    fill(box.dir, {".aws/config": config, ".aws/credentials": credentials})
    box.set(SANDFS_LOG="trace")
    box.create(bucket.url)
    assert {region_of(it) for it in bucket.proxy.take()} == {"moon-1"}
    box.stop_daemon()
    assert box.texts() == PROJECT
    assert box.leaks(SECRET_KEY) == box.leaks(ACCESS_KEY) == []
    assert not (box.dir / "calls").exists()


@pytest.mark.usefixtures("profile")
def test_keys_that_are_rewritten_in_the_file_count_at_once(box, bucket):
    fill(box.dir, {"keys": f"[dev]\n{KEYS}"})
    box.set(AWS_SHARED_CREDENTIALS_FILE="keys", PWD=box.dir)
    box.create(bucket.url)
    ws = box.open()
    fill(box.dir, {"keys": f"[dev]\n{KEYS.replace(SECRET_KEY, 'wrong')}"})
    with pytest.raises(OSError, match="SignatureDoesNotMatch"):
        ws.read("README.md")
    fill(box.dir, {"keys": f"[dev]\n{KEYS}"})
    assert ws.read("README.md") == b"readme\n"


@pytest.mark.usefixtures("profile")
def test_a_missing_profile_is_an_error_unless_variables_have_keys(box, bucket):
    message = box.error("create", "ws", bucket.url)
    assert "dev" in message and f"{box.dir}/.aws/config" in message
    assert bucket.proxy.take() == []
    box.set(AWS_ACCESS_KEY_ID=ACCESS_KEY, AWS_SECRET_ACCESS_KEY=SECRET_KEY)
    box.create(bucket.url)
    fill(box.dir, {".aws/credentials": "[dev]\naws_access_key_id=a\naws_secret_access_key=b\n"})
    box.stop_daemon()
    assert box.texts() == PROJECT


@pytest.mark.usefixtures("profile")
@pytest.mark.parametrize("year", [2001, 2999])
def test_other_keys_come_from_the_aws_program_until_they_expire(box, bucket, year):
    answer = f"echo '{EXPORTED}AWS_CREDENTIAL_EXPIRATION={year}-01-01T00:00:00+00:00'"
    fill(box.dir, {".aws/config": "[profile dev]\nsso_session = work\n", "answer": answer})
    box.create(bucket.url)
    assert box.texts() == PROJECT
    calls = (box.dir / "calls").read_text().splitlines()
    assert set(calls) == {"dev configure export-credentials --format env-no-export"}
    assert len(calls) == (1 if year == 2999 else len(bucket.proxy.take()))
    assert box.leaks(SECRET_KEY) == []


@pytest.mark.usefixtures("profile")
def test_a_failure_of_the_aws_program_is_named(box, bucket):
    answer = "echo 'Token has expired and refresh failed' >&2; exit 255"
    fill(box.dir, {".aws/config": "[profile dev]\nrole_arn = arn\n", "answer": answer})
    message = box.error("create", "ws", bucket.url)
    assert "AWS_PROFILE=dev" in message and "Token has expired" in message
    box.set(PATH=box.dir / "nowhere")
    assert "install version 2 of the AWS command line" in box.error("create", "ws", bucket.url)
    assert bucket.proxy.take() == []
